package e2e

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/keyrail/keyrail/worker"
)

// Traced gives the group's workers a provider, and returns its recorder.
func (g *group) Traced() *tracetest.SpanRecorder {
	recorder := tracetest.NewSpanRecorder()
	g.Config.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	return recorder
}

// Metered gives the group's workers a registry, and returns a function that
// gathers its counters and gauges, by name and label values.
func (g *group) Metered() func() map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	g.Config.Registerer = registry
	return func() map[string]float64 {
		g.t.Helper()
		families, err := registry.Gather()
		g.must("gather metrics", err)
		series := make(map[string]float64)
		for _, family := range families {
			for _, m := range family.GetMetric() {
				name := family.GetName()
				for _, label := range m.GetLabel() {
					name += " " + label.GetValue()
				}
				series[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
		return series
	}
}

func TestMetricsAreRegisteredWhileRunRuns(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick})
		gather := g.Metered()
		g.Produce(distinctKeys(7, "ok")...)
		g.Produce(distinctKeys(5, "skip")...)
		g.Produce(distinctKeys(3, "fail")...)
		w := g.Start()
		g.AwaitNoLag()

		series := gather()
		for name := range series {
			if !strings.HasPrefix(name, "keyrail_") {
				t.Errorf("a metric is named %s", name)
			}
		}
		sum := func(word string) (total float64) {
			for name, value := range series {
				if strings.Contains(name, word) {
					total += value
				}
			}
			return total
		}
		for word, want := range map[string]float64{"succeeded": 7, "skipped": 5, "retried": 9, "dead_lettered": 3} {
			expectEqual(t, "metrics of records "+word, sum(word), want)
		}
		w.Stop()
		expectEqual(t, "series after Run", len(gather()), 0)

		g.Start()
		g.Await("the next worker's metrics on the same registry", func() bool { return len(gather()) > 0 })
	})
}

func TestEachCallRunsInASpan(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		seen := make(chan trace.SpanID, 10)
		g := c.Group(1, worker.Route{
			Concurrency: concurrency,
			Retry:       quick,
			Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
				seen <- trace.SpanContextFromContext(ctx).SpanID()
				return obey(ctx, r)
			}),
		})
		recorder := g.Traced()
		const producer = "4bf92f3577b34da6a3ce929d0e0e4736"
		e := event("a", "fail panic ok")
		e.Headers = []kgo.RecordHeader{{Key: "traceparent", Value: []byte("00-" + producer + "-00f067aa0ba902b7-01")}}
		g.Produce(e)
		g.Start()
		g.Finish()

		spans := recorder.Ended()
		if len(spans) != 3 {
			t.Fatalf("%d spans for three calls", len(spans))
		}
		for i, span := range spans {
			traces := span.SpanContext().TraceID().String()
			for _, l := range span.Links() {
				traces += " " + l.SpanContext.TraceID().String()
			}
			expectEqual(t, "name", span.Name(), "process "+g.Names.Source)
			expectEqual(t, "kind", span.SpanKind(), trace.SpanKindConsumer)
			expectEqual(t, "the span in the call's context", <-seen, span.SpanContext().SpanID())
			expectEqual(t, fmt.Sprint("whether span ", i, " is an error"), span.Status().Code == codes.Error, i < 2)
			expectMentions(t, "the span's trace and links", traces, producer)
		}
	})
}

// A privateError has a text for Kafka, and another for logs and spans.
type privateError struct{ text string }

func (e privateError) Error() string      { return e.text }
func (privateError) LogValue() slog.Value { return slog.StringValue("redacted by the handler") }

func TestKeysAndValuesStayOutOfLogsMetricsAndSpans(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		const secret = "s3cr3t"
		leaky := worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
			return fmt.Errorf("charge: %w", privateError{string(r.Key)})
		})
		g := c.Group(1,
			worker.Route{Retry: quick},
			worker.Route{Retry: quick, Handler: leaky},
			worker.Route{Retry: quick, Handler: leaky, SideTopics: worker.NoSideTopics},
		)
		gather, recorder := g.Metered(), g.Traced()
		for _, r := range g.Config.Routes {
			for _, plan := range []string{"fail", "panic ok", "skip", "permanent"} {
				e := event(secret, plan+"|"+secret)
				e.Topic, e.Headers = r.Topic, []kgo.RecordHeader{{Key: "token", Value: []byte(secret)}}
				g.Produce(e)
			}
		}
		w := g.Start()
		halt := w.AwaitHalted()
		g.Await("the dead letters", func() bool { return w.Stats().DeadLettered == 2+4 })
		metrics := fmt.Sprint(gather())
		w.Stop()

		var spans strings.Builder
		for _, span := range recorder.Ended() {
			fmt.Fprintln(&spans, span.Name(), span.Status(), span.Attributes(), span.Events())
		}
		expectMentions(t, "the log", g.Log.String(), "card declined", "redacted by the handler")
		expectMentions(t, "the spans", spans.String(), "card declined", "redacted by the handler")
		for what, text := range map[string]string{"the log": g.Log.String(), "the metrics": metrics, "the spans": spans.String(), "the halt": halt} {
			b := []byte(secret)
			for _, form := range []string{secret, hex.EncodeToString(b), base64.StdEncoding.EncodeToString(b), strings.Trim(fmt.Sprintf("%d", b), "[]")} {
				if strings.Contains(text, form) {
					t.Errorf("%q is in %s: %s", form, what, text)
				}
			}
		}
	})
}

// Not parallel, since it looks at every goroutine of the process.
func TestRunLeavesNoGoroutines(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) }) // once the harness's clients are closed

	c := realTimeCluster(t)
	g := c.Group(2, worker.Route{Concurrency: 8, Retry: quick}, worker.Route{Retry: quick})
	g.Produce(event("a", "fail ok"), event("a", "panic ok"), event("a", "permanent"))
	g.Start()
	g.Finish()

	refused := c.Group(2, worker.Route{Concurrency: 8, Retry: quick})
	refused.CreateTopic(refused.Names.Hold(), 1)
	refused.ExpectRefusal(refused.Names.Hold())
}
