package worker

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/spans"
)

// Carrier shows r's headers to an OpenTelemetry propagator, to extract from.
func (r *Record) Carrier() propagation.TextMapCarrier {
	return spans.Reader[Header]{Headers: &r.Headers}
}

// A tracer puts each call of a route in a span, by OpenTelemetry's messaging
// conventions. Copies keep a record's headers, so all its calls have one parent.
type tracer struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	name       string
	options    []trace.SpanStartOption
}

func newTracer(cfg *Config, topic string) *tracer {
	return &tracer{
		tracer:     cfg.TracerProvider.Tracer("github.com/keyrail/keyrail/worker"),
		propagator: spans.OrDefault(cfg.Propagator),
		name:       "process " + topic,
		options: []trace.SpanStartOption{
			trace.WithSpanKind(trace.SpanKindConsumer),
			spans.Operation("process", topic, attribute.String("messaging.consumer.group.name", cfg.Group)),
		},
	}
}

// A callSpan is the span of a call, which lasts until its records' fates are known.
type callSpan struct {
	span   trace.Span
	batch  bool
	failed bool
}

// invoke is the function of that name in a span. After a failure it returns the
// span, for the caller to settle and end.
func (t *tracer) invoke(ctx context.Context, c *core.Call, r *Record, h Handler) (*failure, *callSpan) {
	ctx, span := t.tracer.Start(spans.Extract(ctx, t.propagator, &r.Headers), t.name, t.options...)
	if span.IsRecording() {
		span.SetAttributes(append(describeCall(c, r), spans.Partition(r.Partition))...)
	}
	r.emitted.follow(lineage{tracer: t, parent: ctx, input: r})
	if f := invoke(ctx, r, h); f != nil {
		return f, &callSpan{span: span}
	}
	span.SetAttributes(succeeded...)
	span.End()
	return nil, nil
}

// startBatch links a batch's span to the producers of the records that it is
// given. A nil tracer returns a nil span.
func (t *tracer) startBatch(ctx context.Context, entries []entry, given int) (context.Context, *callSpan) {
	if t == nil {
		return ctx, nil
	}
	var links []trace.Link
	producers := make([]context.Context, len(entries))
	for i, e := range entries {
		producers[i] = spans.Extract(ctx, t.propagator, &e.record.Headers)
		if !e.passed && trace.SpanContextFromContext(producers[i]).IsValid() {
			links = append(links, trace.LinkFromContext(producers[i], describeCall(e.call, e.record)...))
		}
	}
	ctx, span := t.tracer.Start(ctx, t.name, append(slices.Clip(t.options), trace.WithNewRoot(), trace.WithLinks(links...),
		trace.WithAttributes(spans.Partition(entries[0].record.Partition), attribute.Int("messaging.batch.message_count", given)))...)
	batch := []trace.Link{trace.LinkFromContext(ctx)}
	for i, e := range entries {
		e.record.emitted.follow(lineage{tracer: t, parent: producers[i], links: batch, input: e.record})
	}
	return ctx, &callSpan{span: span, batch: true}
}

func describeCall(c *core.Call, r *Record) []attribute.KeyValue {
	attrs := append(make([]attribute.KeyValue, 0, 7), spans.ID(r.ID()), spans.Offset(r.Offset), attribute.Int("keyrail.attempt", r.Attempt))
	if r.Value == nil {
		attrs = append(attrs, attribute.Bool("messaging.kafka.message.tombstone", true))
	}
	if c.WasHeld() {
		attrs = append(attrs, attribute.Bool("keyrail.held", true))
	}
	if r.Replays > 0 {
		attrs = append(attrs, attribute.Int("keyrail.replays", r.Replays))
	}
	return attrs
}

const outcomeKey attribute.Key = "keyrail.outcome"

var (
	succeeded  = []attribute.KeyValue{outcomeKey.String("succeeded")}
	errorTypes = map[core.Verdict]string{core.Failed: "error", core.Permanent: "permanent", core.Unavailable: "unavailable"}
	fateNames  = map[core.Fate]string{
		core.Done: "skipped", core.GivenUp: "skipped", core.Retrying: "retried", core.DeadLettered: "dead_lettered", core.Unfinished: "unfinished",
	}
)

// settle says what became of a record that did not succeed: on the span itself
// or, in a batch, as an event. The first error is the span's.
func (s *callSpan) settle(offset int64, f *failure, fate core.Fate, wait time.Duration) {
	if s == nil || f == nil || !s.span.IsRecording() {
		return
	}
	if f.isError() && !s.failed {
		s.failed = true
		s.span.SetStatus(codes.Error, f.shown)
		s.span.SetAttributes(attribute.String("error.type", errorTypes[f.Verdict]))
	}
	attrs := []attribute.KeyValue{outcomeKey.String(fateNames[fate])}
	switch {
	case fate == core.Done && f.Verdict == core.Deferred:
		attrs[0] = outcomeKey.String("deferred")
	case fate == core.Retrying:
		attrs = append(attrs, attribute.Float64("keyrail.retry.delay", wait.Seconds()))
	}
	if s.batch {
		s.span.AddEvent("keyrail.record", trace.WithAttributes(append(attrs, spans.Offset(offset))...))
	} else {
		s.span.SetAttributes(attrs...)
	}
}

func (s *callSpan) end() {
	if s != nil {
		s.span.End()
	}
}

// A lineage is where a call's outputs stand in its trace. In a batch each goes
// on with its own input's trace, and links to the batch.
type lineage struct {
	tracer *tracer
	parent context.Context
	links  []trace.Link
	input  *Record
}

// stamp returns o with the context of a span that marks its creation. It leaves
// alone an output to which the handler has given a trace context of its own.
func (l *lineage) stamp(o Output) Output {
	p, headers := l.tracer.propagator, slices.Clone(o.Headers)
	own := trace.SpanContextFromContext(spans.Extract(context.Background(), p, &headers))
	if own.IsValid() && !own.Equal(trace.SpanContextFromContext(spans.Extract(context.Background(), p, &l.input.Headers))) {
		return o
	}
	ctx, span := l.tracer.tracer.Start(l.parent, "create "+o.Topic,
		trace.WithSpanKind(trace.SpanKindProducer), spans.Operation("create", o.Topic), trace.WithLinks(l.links...))
	span.End()
	spans.Inject(ctx, p, &headers)
	o.Headers = headers
	return o
}
