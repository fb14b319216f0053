package publish

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/spans"
)

// errRolledBack stands in for the error of a transaction's function, whose text
// may be private.
var errRolledBack = errors.New("transaction rolled back by its function")

// A tracer puts each record in a span, from its send to the broker's answer. A
// nil one does nothing.
type tracer struct {
	tracer trace.Tracer
	cfg    *Config
}

func newTracer(cfg *Config) *tracer {
	if cfg.TracerProvider == nil {
		return nil
	}
	return &tracer{cfg.TracerProvider.Tracer("github.com/keyrail/keyrail/worker/publish"), cfg}
}

// passContext writes the trace context of ctx, if it has one, into wire.
func (r *Record) passContext(ctx context.Context, p propagation.TextMapPropagator, wire *kgo.Record) {
	if !r.Verbatim && trace.SpanContextFromContext(ctx).IsValid() {
		spans.Inject(ctx, p, &wire.Headers)
	}
}

// start begins the span of a record that is ready to send, and keeps it in wire.
// Its parent is ctx's span or else the record's own trace context.
func (t *tracer) start(ctx context.Context, wire *kgo.Record, verbatim bool) {
	if t == nil {
		return
	}
	options := []trace.SpanStartOption{spans.Operation("send", wire.Topic), trace.WithSpanKind(trace.SpanKindProducer)}
	own := spans.Extract(ctx, t.cfg.Propagator, &wire.Headers)
	if verbatim {
		// By the conventions, a send whose context stays out of the record is a client's.
		options[1] = trace.WithSpanKind(trace.SpanKindClient)
		options = append(options, trace.WithLinks(trace.LinkFromContext(own)))
	}
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = own
	}
	ctx, span := t.tracer.Start(ctx, "send "+wire.Topic, options...)
	if id := (spans.Reader[kgo.RecordHeader]{Headers: &wire.Headers}).Get(retrytopics.ID); id != "" {
		span.SetAttributes(spans.ID(id))
	}
	// franz-go would fail the record when the caller's context ends.
	wire.Context = trace.ContextWithSpan(context.Background(), span)
	if verbatim {
		return
	}
	// A row that the outbox has taken must not become too large by being traced.
	headers := slices.Clone(wire.Headers)
	if spans.Inject(ctx, t.cfg.Propagator, &headers); sizeOf(wire.Key, wire.Value, headers) <= t.cfg.MaxRecordBytes {
		wire.Headers = headers
	}
}

// end ends the records' spans. A [*BatchError] gives each its own result.
func (t *tracer) end(err error, wires ...*kgo.Record) {
	if t == nil {
		return
	}
	batch, _ := errors.AsType[*BatchError](err)
	for i, wire := range wires {
		if batch != nil {
			err = batch.Errs[i]
		}
		span := trace.SpanFromContext(wire.Context)
		if err == nil {
			span.SetAttributes(spans.Partition(wire.Partition), spans.Offset(wire.Offset))
		} else {
			span.SetStatus(codes.Error, retrytopics.ErrorText(err.Error()))
			span.SetAttributes(attribute.String("error.type", errorType(err)))
		}
		span.End()
	}
}

func errorType(err error) string {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return refusal.Message
	}
	return "_OTHER"
}
