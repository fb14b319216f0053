package publish_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/publish"
)

func (c *cluster) traced(cfg publish.Config) (*publish.Publisher, *tracetest.SpanRecorder) {
	recorder := tracetest.NewSpanRecorder()
	cfg.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	return c.publisher(cfg), recorder
}

func traceparent(c trace.SpanContext) string {
	return fmt.Sprintf("00-%s-%s-01", c.TraceID(), c.SpanID())
}

func attr(span sdktrace.ReadOnlySpan, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes()...)
	value, _ := set.Value(key)
	return value.String()
}

var caller = trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})

func TestEachRecordCarriesItsSendSpan(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, "orders")
	p, recorder := c.traced(publish.Config{})
	ctx := trace.ContextWithSpanContext(t.Context(), caller)
	must(t, p.Send(ctx, record("orders", "a"), record("orders", "b")))
	must(t, p.SendAsync(ctx, record("orders", "c"), nil))
	must(t, p.Flush(ctx))
	must(t, p.Transact(t.Context(), func(tx *publish.Tx) error { return tx.Send(ctx, record("orders", "d")) }))

	spans := recorder.Ended()
	if len(spans) != 4 {
		t.Fatalf("%d spans for 4 records", len(spans))
	}
	for i, r := range c.read("orders", 4) {
		s := spans[i]
		got := fmt.Sprintln(s.Name(), s.SpanKind(), s.Parent().SpanID(), traceparent(s.SpanContext()),
			attr(s, "messaging.operation.type"), attr(s, "messaging.message.id"), attr(s, "messaging.kafka.offset"))
		want := fmt.Sprintln("send "+r.Topic, trace.SpanKindProducer, caller.SpanID(), strings.Join(headers(r, "traceparent"), "|"),
			"send", headers(r, retrytopics.ID)[0], r.Offset)
		if got != want {
			t.Errorf("got  %swant %s", got, want)
		}
	}
}

func TestTracingLeavesCopiesAndFullRecordsAsTheyAre(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, "orders")
	p, recorder := c.traced(publish.Config{MaxRecordBytes: 1000})
	verbatim := publish.Record{Topic: "orders", Verbatim: true, Headers: []publish.Header{{Key: "traceparent", Value: []byte(traceparent(caller))}}}
	must(t, p.Send(t.Context(), verbatim))
	must(t, p.Send(t.Context(), record("orders", strings.Repeat("x", 940))))

	records := c.read("orders", 2)
	if got := append(headers(records[0], "traceparent"), headers(records[1], "traceparent")...); !slices.Equal(got, []string{traceparent(caller)}) {
		t.Errorf("the records have the parents %q, want only the copy's own", got)
	}
	if s := recorder.Ended()[0]; s.SpanKind() != trace.SpanKindClient || s.Parent().SpanID() != caller.SpanID() || len(s.Links()) != 1 {
		t.Errorf("the copy's span is of kind %v under %v with %d links", s.SpanKind(), s.Parent().SpanID(), len(s.Links()))
	}
}

func TestASendThatFailsEndsItsSpansAsErrors(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, "orders")
	good := record("orders", "v")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, test := range map[string]struct {
		send func(*publish.Publisher) error
		want []string // error.type, for each span
	}{
		"one of a batch": {
			func(p *publish.Publisher) error { return p.Send(t.Context(), good, record("missing", "v")) },
			[]string{"", "UNKNOWN_TOPIC_OR_PARTITION"},
		},
		"beside an invalid record": {func(p *publish.Publisher) error { return p.Send(t.Context(), good, publish.Record{}) }, []string{"_OTHER"}},
		"not admitted":             {func(p *publish.Publisher) error { return p.Send(ended, good) }, []string{"_OTHER"}},
		"not admitted, async":      {func(p *publish.Publisher) error { return p.SendAsync(ended, good, nil) }, []string{"_OTHER"}},
		"rolled back": {func(p *publish.Publisher) error {
			return p.Transact(t.Context(), func(tx *publish.Tx) error { return errors.Join(tx.Send(t.Context(), good), errors.New("PRIVATE")) })
		}, []string{"_OTHER"}},
	} {
		p, recorder := c.traced(publish.Config{})
		err := test.send(p)
		var got []string
		for _, span := range recorder.Ended() {
			kind := attr(span, "error.type")
			if got = append(got, kind); (span.Status().Code == codes.Error) != (kind != "") || strings.Contains(span.Status().Description, "PRIVATE") {
				t.Errorf("%s: a span with the error type %q has the status %v", name, kind, span.Status())
			}
		}
		if err == nil || !slices.Equal(got, test.want) || len(recorder.Started()) != len(got) {
			t.Errorf("%s: got %v and ended %q of %d spans, want %q", name, err, got, len(recorder.Started()), test.want)
		}
	}
}
