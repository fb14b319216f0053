package worker

import (
	"context"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

// A tracer puts each call of a route in a span, by OpenTelemetry's messaging
// conventions. A record's traceparent header names the span's parent.
type tracer struct {
	tracer     trace.Tracer
	name       string
	kind, same trace.SpanStartOption
}

func newTracer(provider trace.TracerProvider, names retrytopics.Names) *tracer {
	return &tracer{
		tracer: provider.Tracer("github.com/keyrail/keyrail/worker"),
		name:   "process " + names.Source,
		kind:   trace.WithSpanKind(trace.SpanKindConsumer),
		same: trace.WithAttributes(
			attribute.String("messaging.system", "kafka"),
			attribute.String("messaging.operation.name", "process"),
			attribute.String("messaging.operation.type", "process"),
			attribute.String("messaging.destination.name", names.Source),
			attribute.String("messaging.consumer.group.name", names.Group),
		),
	}
}

func (t *tracer) start(ctx context.Context, r *Record) (context.Context, trace.Span) {
	// A span around Run must not become the parent of every call.
	if trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	ctx, span := t.tracer.Start(propagation.TraceContext{}.Extract(ctx, carrier{r}), t.name, t.kind, t.same)
	if span.IsRecording() {
		span.SetAttributes(partitionOf(r), attribute.Int64("messaging.kafka.offset", r.Offset), attribute.Int("keyrail.attempt", r.Attempt))
	}
	return ctx, span
}

// startBatch links a batch's span to its records' producers. A nil tracer
// returns a nil span.
func (t *tracer) startBatch(ctx context.Context, records []*Record) (context.Context, trace.Span) {
	if t == nil {
		return ctx, nil
	}
	var links []trace.Link
	for _, r := range records {
		if link := trace.LinkFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier{r})); link.SpanContext.IsValid() {
			links = append(links, link)
		}
	}
	return t.tracer.Start(ctx, t.name, t.kind, t.same, trace.WithNewRoot(), trace.WithLinks(links...),
		trace.WithAttributes(partitionOf(records[0]), attribute.Int("messaging.batch.message_count", len(records))))
}

func partitionOf(r *Record) attribute.KeyValue {
	return attribute.String("messaging.destination.partition.id", strconv.Itoa(int(r.Partition)))
}

func endSpan(span trace.Span, f *failure) {
	if span == nil {
		return
	}
	if f.isError() {
		span.SetStatus(codes.Error, f.shown)
		span.SetAttributes(attribute.String("error.type", errorTypes[f.Verdict]))
	}
	span.End()
}

var errorTypes = map[core.Verdict]string{core.Failed: "error", core.Permanent: "permanent", core.Unavailable: "unavailable"}

// Carrier shows r's headers to an OpenTelemetry propagator, to extract from.
func (r *Record) Carrier() propagation.TextMapCarrier { return carrier{r} }

// A carrier shows a record's headers to a propagator, which only reads them.
type carrier struct{ record *Record }

func (c carrier) Get(key string) string {
	value, _ := c.record.Header(key)
	return string(value)
}

func (carrier) Set(string, string) {}
func (carrier) Keys() []string     { return nil }
