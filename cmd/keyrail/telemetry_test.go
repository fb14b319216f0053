//go:build unix

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	producerTrace  = "0af7651916cd43dd8448eb211c80319c"
	producerParent = "00-" + producerTrace + "-b7ad6b7169203331-01"
)

// startWith starts the binary with no variables but env. stop ends it cleanly.
func (b binary) startWith(t *testing.T, env []string, args ...string) (c *invocation, stop func()) {
	c, signal := binary("env").start(t, slices.Concat([]string{"-i"}, env, []string{string(b)}, args)...)
	return c, func() {
		t.Helper()
		signal(syscall.SIGTERM)
		c.expectExit(t, 0)
	}
}

// postTraced has a worker post n records of the producer's trace and stop. It
// returns the last request's headers and the worker's log.
func (b binary) postTraced(t *testing.T, n int, env ...string) (header http.Header, log string) {
	_, broker := startBroker(t)
	arrived := make(chan http.Header, n)
	c, stop := b.startWith(t, env, runArgs(broker, startService(t, func(req *http.Request, _ string) int {
		arrived <- req.Header
		return http.StatusOK
	}))...)
	client := newClient(t, broker, kgo.DefaultProduceTopic("orders"), kgo.ProducerLinger(0))
	for range n {
		if err := client.ProduceSync(t.Context(), &kgo.Record{Headers: []kgo.RecordHeader{
			{Key: "traceparent", Value: []byte(producerParent)}, {Key: "tracestate", Value: []byte("shop=1")}, {Key: "baggage", Value: []byte("tenant=7")},
		}}).FirstErr(); err != nil {
			t.Fatal(err)
		}
		header = receive(t, arrived, "a call")
	}
	stop()
	return header, c.stderr.String()
}

// story returns the trace that has the record with an id, as an indented tree.
func story(spans []exportedSpan, id string) string {
	slices.SortFunc(spans, func(a, b exportedSpan) int { return cmp.Compare(a.StartTimeUnixNano, b.StartTimeUnixNano) })
	var text strings.Builder
	var tell func(s exportedSpan, indent string)
	tell = func(s exportedSpan, indent string) {
		text.WriteString(indent + s.Name)
		for _, key := range []string{"keyrail.attempt", "keyrail.held", "keyrail.replays", "keyrail.outcome", "http.response.status_code"} {
			if value, ok := s.attrs[key]; ok {
				fmt.Fprintf(&text, " %s=%s", key[strings.LastIndex(key, ".")+1:], value)
			}
		}
		text.WriteString("\n")
		for _, child := range spans {
			if bytes.Equal(child.ParentSpanId, s.SpanId) && bytes.Equal(child.TraceId, s.TraceId) {
				tell(child, indent+"  ")
			}
		}
	}
	for _, s := range spans {
		if len(s.ParentSpanId) == 0 && s.attrs["messaging.message.id"] == id {
			tell(s, "")
		}
	}
	return text.String()
}

func TestTracing(t *testing.T) {
	t.Parallel()
	keyrail := buildBinary(t)
	for name, test := range map[string]func(binary, *testing.T){
		"one trace follows a record":         binary.followsARecord,
		"the variables shape the export":     binary.obeysVariables,
		"nothing is exported unless asked":   binary.exportsNothingUnasked,
		"a failing collector stops no work":  binary.outlastsItsCollector,
		"OTEL_PROPAGATORS picks the headers": binary.obeysPropagators,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(keyrail, t)
		})
	}
}

func (b binary) followsARecord(t *testing.T) {
	collector := startCollector(t)
	env := []string{collector.endpoint()}
	_, broker := startBroker(t)
	lines := filepath.Join(t.TempDir(), "orders.jsonl")
	if err := os.WriteFile(lines, []byte(`{"id": "bad", "key": "SECRET", "value": "SECRET"}`+"\n"+`{"id": "next", "key": "SECRET", "value": "SECRET"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	producer, _ := b.startWith(t, env, "produce", "--brokers", broker, "--topic", "orders", lines)
	producer.expectExit(t, 0)

	accepted := make(chan string, 2)
	url := startService(t, func(req *http.Request, _ string) int {
		if req.Header.Get("Keyrail-Id") == "bad" && req.Header.Get("Keyrail-Replays") == "" {
			return http.StatusInternalServerError
		}
		accepted <- req.Header.Get("Traceparent")
		return http.StatusOK
	})
	_, stop := b.startWith(t, env, runArgs(broker, strings.Replace(url, "//", "//SECRET:SECRET@", 1)+"/SECRET?SECRET", "--retry", "50ms")...)
	sent := receive(t, accepted, "the held record")
	// The held record may run before the checkpoint that writes the dead letter.
	letters := newClient(t, broker, kgo.ConsumeTopics("billing.orders.dlq"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	ctx, cancel := context.WithTimeout(t.Context(), stuckAfter)
	defer cancel()
	if err := letters.PollFetches(ctx).Err(); err != nil {
		t.Fatal(err)
	}
	replay, _ := b.startWith(t, env, "dlq", "replay", "--brokers", broker, "--group", "billing", "--topic", "orders", "--allow-overtaken", "--yes")
	replay.expectExit(t, 0)
	stop()

	spans, _ := collector.spans()
	for id, want := range map[string]string{
		"bad": `send orders
  process orders attempt=1 outcome=retried
    POST status_code=500
  process orders attempt=2 outcome=dead_lettered
    POST status_code=500
  process orders attempt=1 replays=1 outcome=succeeded
    POST status_code=200
`,
		"next": `send orders
  process orders attempt=1 held=true outcome=succeeded
    POST status_code=200
`,
	} {
		if got := story(spans, id); got != want {
			t.Errorf("the trace of %q is\n%s\nwant\n%s", id, got, want)
		}
	}
	if !slices.ContainsFunc(spans, func(s exportedSpan) bool {
		return s.Name == "POST" && sent == fmt.Sprintf("00-%x-%x-01", s.TraceId, s.SpanId)
	}) {
		t.Errorf("the webhook got the parent %s, which is no client span", sent)
	}
	for _, s := range spans {
		if text := fmt.Sprint(s.Span, s.attrs); strings.Contains(text, "SECRET") || s.attrs["service.name"] != "keyrail" {
			t.Errorf("want the service keyrail and no secret in %s", text)
		}
	}
}

func (b binary) obeysVariables(t *testing.T) {
	for protocol, wantToken := range map[string]string{"http/protobuf": "http t0ken", "grpc": "grpc t0ken"} {
		collector := startCollector(t)
		header, _ := b.postTraced(t, 1, collector.endpoint(), "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_EXPORTER_OTLP_HEADERS=x-token=t0ken",
			"OTEL_SERVICE_NAME=billing", "OTEL_RESOURCE_ATTRIBUTES=team=pay")
		spans, token := collector.spans()
		if len(spans) != 2 || token != wantToken {
			t.Fatalf("%s: got %d spans with %q", protocol, len(spans), token)
		}
		if s := spans[0]; s.attrs["service.name"] != "billing" || s.attrs["team"] != "pay" || hex.EncodeToString(s.TraceId) != producerTrace {
			t.Errorf("%s: got the trace %x with %v", protocol, s.TraceId, s.attrs)
		}
		expectText(t, fmt.Sprint(header), "Traceparent:[00-"+producerTrace, " Tracestate:[shop=1]", "[Baggage:[tenant=7]")
	}
	collector := startCollector(t)
	header, _ := b.postTraced(t, 1, collector.endpoint(), "OTEL_TRACES_SAMPLER=always_off")
	if spans, _ := collector.spans(); len(spans) != 0 || !strings.Contains(header.Get("Traceparent"), producerTrace) {
		t.Errorf("with no sampling, got %d spans and the parent %q", len(spans), header.Get("Traceparent"))
	}
}

func (b binary) exportsNothingUnasked(t *testing.T) {
	collector := startCollector(t)
	for _, c := range []struct {
		env     []string
		warning string
	}{
		{env: []string{"OTEL_SERVICE_NAME=billing"}},
		{env: []string{collector.endpoint(), "OTEL_SDK_DISABLED=TRUE"}},
		{env: []string{collector.endpoint(), "OTEL_TRACES_EXPORTER=none"}},
		{[]string{collector.endpoint(), "OTEL_TRACES_EXPORTER=zipkin"}, "use otlp or none"},
		{[]string{collector.endpoint(), "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=udp"}, "http/json or grpc"},
		{[]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + strings.Replace(collector.url, "http://", "ada:SECRET@", 1)}, "endpoint is malformed"},
	} {
		header, log := b.postTraced(t, 1, c.env...)
		if header.Get("Traceparent") != producerParent || header.Get("Tracestate") != "shop=1" || collector.connections.Load() != 0 {
			t.Errorf("%s: %d connections to the collector, and the webhook got %v", c.env, collector.connections.Load(), header)
		}
		if !strings.Contains(log, c.warning) || strings.Contains(log, "no spans") != (c.warning != "") || strings.Contains(log, "SECRET") {
			t.Errorf("%s: want the warning %q and no secret in\n%s", c.env, c.warning, log)
		}
	}
}

func (b binary) outlastsItsCollector(t *testing.T) {
	var exports atomic.Int32
	url := startService(t, func(req *http.Request, _ string) int {
		if exports.Add(1) > 10 {
			<-req.Context().Done()
		}
		return http.StatusUnauthorized
	})
	// The exporter would wait for longer than the test does.
	_, log := b.postTraced(t, 10, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1",
		"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000")
	expectText(t, log, "401 Unauthorized", "exiting without the last spans")
	if lines := strings.Count(log, "tracing has a problem"); lines > 5 {
		t.Errorf("%d lines for %d failed exports:\n%s", lines, exports.Load(), log)
	}
}

func (b binary) obeysPropagators(t *testing.T) {
	header, _ := b.postTraced(t, 1, "OTEL_PROPAGATORS=tracecontext,b3multi")
	if header.Get("Traceparent") != producerParent || header.Get("X-B3-Traceid") != producerTrace || header.Get("Baggage") != "" {
		t.Errorf("got %v", header)
	}
}
