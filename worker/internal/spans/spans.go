// Package spans has what the worker's and the publisher's spans share: the
// attributes of OpenTelemetry's messaging conventions, and trace context in a
// record's headers.
package spans

import (
	"context"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/retrytopics"
)

// Operation describes a "create", "send" or "process" of a topic's records.
func Operation(operation, topic string, more ...attribute.KeyValue) trace.SpanStartOption {
	return trace.WithAttributes(append(more,
		attribute.String("messaging.system", "kafka"),
		attribute.String("messaging.operation.name", operation),
		attribute.String("messaging.operation.type", operation),
		attribute.String("messaging.destination.name", topic),
	)...)
}

// Partition is the attribute of a record's partition.
func Partition(partition int32) attribute.KeyValue {
	return attribute.String("messaging.destination.partition.id", strconv.Itoa(int(partition)))
}

// Offset is the attribute of a record's offset.
func Offset(offset int64) attribute.KeyValue {
	return attribute.Int64("messaging.kafka.offset", offset)
}

// ID is the attribute of a record's id. A producer may have put any bytes in
// it, and one string that is not UTF-8 fails a whole OTLP export.
func ID(id string) attribute.KeyValue {
	return attribute.String("messaging.message.id", retrytopics.ErrorText(id))
}

// OrDefault returns p or, if that is nil, the W3C propagator.
func OrDefault(p propagation.TextMapPropagator) propagation.TextMapPropagator {
	if p == nil {
		return propagation.TraceContext{}
	}
	return p
}

// A Header is keyrail's type of header, or franz-go's.
type Header interface {
	~struct {
		Key   string
		Value []byte
	}
}

// A Reader shows headers to a propagator, and ignores what it writes.
type Reader[H Header] struct{ Headers *[]H }

func (r Reader[H]) last(key string) int {
	for i, h := range slices.Backward(*r.Headers) {
		if retrytopics.Header(h).Key == key {
			return i
		}
	}
	return -1
}

// Get returns the value of the last header named key, which is the one that counts.
func (r Reader[H]) Get(key string) string {
	if i := r.last(key); i >= 0 {
		return string(retrytopics.Header((*r.Headers)[i]).Value)
	}
	return ""
}

// Keys returns the headers' keys.
func (r Reader[H]) Keys() []string {
	keys := make([]string, len(*r.Headers))
	for i, h := range *r.Headers {
		keys[i] = retrytopics.Header(h).Key
	}
	return keys
}

// Set does nothing.
func (Reader[H]) Set(string, string) {}

// Put replaces the last header named key, or adds one.
func Put[H Header](headers *[]H, key string, value []byte) {
	if i := (Reader[H]{headers}).last(key); i >= 0 {
		(*headers)[i] = H{key, value}
	} else {
		*headers = append(*headers, H{key, value})
	}
}

type writer[H Header] struct{ Reader[H] }

func (w writer[H]) Set(key, value string) { Put(w.Headers, key, []byte(value)) }

// Inject puts ctx's trace context in place of any that headers have.
func Inject[H Header](ctx context.Context, p propagation.TextMapPropagator, headers *[]H) {
	// A propagator writes no tracestate if it has none, which would leave the old one.
	*headers = slices.DeleteFunc(*headers, func(h H) bool { return retrytopics.Header(h).Key == "tracestate" })
	p.Inject(ctx, writer[H]{Reader[H]{headers}})
}

// Extract returns ctx with the trace context of headers, and with no span if
// they have none.
func Extract[H Header](ctx context.Context, p propagation.TextMapPropagator, headers *[]H) context.Context {
	if trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	return p.Extract(ctx, Reader[H]{headers})
}
