package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/internal/spans"
)

func traceparent(n byte) []byte {
	return fmt.Appendf(nil, "00-%s-00f067aa0ba902b7-01", trace.TraceID{n})
}

// inTraces gives the nth event a producer whose trace id starts with n+1.
func inTraces(events ...*kgo.Record) []*kgo.Record {
	for i, e := range events {
		e.Headers = append(e.Headers, kgo.RecordHeader{Key: "traceparent", Value: traceparent(byte(i + 1))})
	}
	return events
}

func contextOf(r *kgo.Record) trace.SpanContext {
	return trace.SpanContextFromContext(spans.Extract(context.Background(), propagation.TraceContext{}, &r.Headers))
}

// told returns those of attrs that say how a record fared.
func told(attrs []attribute.KeyValue) string {
	var words []string
	for _, a := range attrs {
		if name, ours := strings.CutPrefix(string(a.Key), "keyrail."); ours && name != "retry.delay" {
			words = append(words, name+"="+a.Value.String())
		}
	}
	return strings.Join(words, " ")
}

func TestATraceTellsARecordsFate(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(1, worker.Route{Concurrency: concurrency, Retry: quick})
		recorder := g.Traced()
		events := inTraces(event("a", "fail permanent"), event("a", "fail ok"), event("b", "skip"))
		events[2].Headers = append(events[2].Headers, kgo.RecordHeader{Key: "keyrail-id", Value: []byte("\xff")})
		g.Produce(events...)
		g.Start()
		g.Finish()

		stories := map[byte][]string{}
		for _, span := range recorder.Ended() {
			n := span.SpanContext().TraceID()[0]
			stories[n] = append(stories[n], told(span.Attributes()))
			for _, a := range span.Attributes() {
				expectEqual(t, "whether "+string(a.Key)+" is UTF-8", utf8.ValidString(a.Value.String()), true)
			}
		}
		for n, want := range map[byte]string{
			1: "attempt=1 outcome=retried; attempt=2 outcome=dead_lettered",
			2: "attempt=1 held=true outcome=retried; attempt=2 outcome=succeeded",
			3: "attempt=1 outcome=skipped",
		} {
			expectEqual(t, fmt.Sprint("trace ", n), strings.Join(stories[n], "; "), want)
		}
	})
}

func TestOutputsGoOnWithTheCallsTrace(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		out := c.OutputTopic(1)
		forward := handlers.Forward(out, nil)
		own := worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
			return r.Emit(worker.Output{Topic: out, Headers: []worker.Header{{Key: "traceparent", Value: traceparent(9)}}})
		})
		g := c.Group(1, worker.Route{Outputs: []string{out}, Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
			return []worker.Handler{forward, emitting(out, own)}[r.Offset].Handle(ctx, r)
		})})
		recorder := g.Traced()
		g.Produce(inTraces(event("a", "ok"), event("a", "ok"))...)
		g.Start()
		g.Finish()

		ended, outputs := recorder.Ended(), g.Read(out)
		if len(ended) != 4 || len(outputs) != 3 {
			t.Fatalf("%d spans and %d outputs, want 4 and 3", len(ended), len(outputs))
		}
		for i := range 2 {
			create, process := ended[2*i], ended[2*i+1]
			expectEqual(t, "the span", fmt.Sprint(create.Name(), " ", create.SpanKind()), "create "+out+" producer")
			expectEqual(t, "its parent", create.Parent().SpanID(), process.SpanContext().SpanID())
			expectEqual(t, "the output's span", contextOf(outputs[i]).SpanID(), create.SpanContext().SpanID())
			expectEqual(t, "the output's trace", contextOf(outputs[i]).TraceID(), trace.TraceID{byte(i + 1)})
		}
		expectEqual(t, "the trace that the handler chose", contextOf(outputs[2]).TraceID(), trace.TraceID{9})
	})
}

func TestABatchLinksToItsRecordsTraces(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		out := c.OutputTopic(1)
		g, _ := c.BatchGroup(1, 0, worker.Route{Outputs: []string{out}, Handler: emitting(out, worker.HandlerFunc(obey))})
		recorder := g.Traced()
		g.Produce(inTraces(event("a", "ok"), event("b", "permanent"), event("c", "ok"))...)
		g.Start()
		g.Finish()

		var links, events []string
		batches := slices.DeleteFunc(recorder.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.SpanKind() != trace.SpanKindConsumer })
		for _, batch := range batches {
			expectEqual(t, "whether a batch has a parent", batch.Parent().IsValid(), false)
			for _, l := range batch.Links() {
				links = append(links, fmt.Sprint(l.SpanContext.TraceID()[0], " ", told(l.Attributes)))
			}
			for _, e := range batch.Events() {
				events = append(events, told(e.Attributes))
			}
		}
		slices.Sort(links)
		expectEqual(t, "links", strings.Join(links, "; "), "1 attempt=1; 2 attempt=1; 3 attempt=1")
		expectEqual(t, "events", strings.Join(events, "; "), "outcome=dead_lettered")
		traces := map[string]byte{}
		for _, o := range g.Read(out) {
			traces[string(o.Key)] = contextOf(o).TraceID()[0]
		}
		expectEqual(t, "the outputs' traces", fmt.Sprint(traces), "map[a:1 c:3]")
	})
}
