package webhook_test

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/handlers/webhook"
	"github.com/keyrail/keyrail/worker"
)

type request struct {
	*http.Request
	body []byte
}

// receiver returns a function that posts a record and returns what arrived.
func receiver(t testing.TB) func(context.Context, *testing.T, *worker.Record) request {
	return receiverFor(t, webhook.Config{})
}

func receiverFor(t testing.TB, cfg webhook.Config) func(context.Context, *testing.T, *worker.Record) request {
	arrived := make(chan request, 1)
	cfg.URL = startServer(t, func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		arrived <- request{req, body}
	}).URL
	h := newHandler(t, cfg)
	return func(ctx context.Context, t *testing.T, r *worker.Record) request {
		t.Helper()
		if err := h.Handle(ctx, r); err != nil {
			t.Fatal(err)
		}
		return <-arrived
	}
}

// decode follows the steps in docs/webhook.md. It joins repeated headers
// first, as many servers do.
func decode(t *testing.T, h http.Header) (key []byte, own []worker.Header) {
	unescape := func(s string) []byte {
		plain, err := url.PathUnescape(strings.TrimSpace(s))
		if err != nil {
			t.Fatal(err)
		}
		return append([]byte{}, plain...)
	}
	lists := map[string][]string{}
	for name, values := range h {
		lists[strings.ToLower(name)] = strings.Split(strings.Join(values, ", "), ",")
	}
	if values := lists["keyrail-key"]; values != nil {
		key = unescape(values[0])
	}
	for _, item := range lists["keyrail-headers"] {
		item, null := strings.CutSuffix(item, ";null")
		header := worker.Header{Key: string(unescape(item))}
		if !null {
			name := "keyrail-header-"
			for _, c := range []byte(header.Key) {
				if !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", rune(c)) {
					c = '-'
				}
				name += strings.ToLower(string(c))
			}
			header.Value, lists[name] = unescape(lists[name][0]), lists[name][1:]
		}
		own = append(own, header)
	}
	return key, own
}

func TestRequestDescribesTheRecord(t *testing.T) {
	t.Parallel()
	got := receiver(t)(t.Context(), t, &worker.Record{
		Topic: "orders", Partition: 3, Offset: 42, Timestamp: time.UnixMilli(1700000000123), Attempt: 2,
		Key: []byte("user:7/cart 1"), Value: []byte(`{"cents":5}`),
		Headers: []worker.Header{
			{Key: "eventType", Value: []byte("order.paid")},
			{Key: "ce_source", Value: []byte("café, 100%")},
			{Key: "note"},
		},
	})
	want := http.Header{
		"Content-Length":           {"11"},
		"Content-Type":             {"application/json"},
		"User-Agent":               {"keyrail"},
		"Keyrail-Id":               {"orders:3:42:1700000000123"},
		"Keyrail-Topic":            {"orders"},
		"Keyrail-Partition":        {"3"},
		"Keyrail-Offset":           {"42"},
		"Keyrail-Timestamp":        {"1700000000123"},
		"Keyrail-Attempt":          {"2"},
		"Keyrail-Key":              {"user:7/cart 1"},
		"Keyrail-Headers":          {"eventType,ce_source,note;null"},
		"Keyrail-Header-Eventtype": {"order.paid"},
		"Keyrail-Header-Ce-Source": {"caf%C3%A9%2C 100%25"},
	}
	if got.Method != http.MethodPost || string(got.body) != `{"cents":5}` || !reflect.DeepEqual(got.Header, want) {
		t.Errorf("got %s %s\n%v\nwant headers\n%v", got.Method, got.body, got.Header, want)
	}
}

func TestBodyAndContentType(t *testing.T) {
	t.Parallel()
	post := receiver(t)
	for _, c := range []struct {
		value                  []byte
		contentType, tombstone string
	}{
		{nil, "", "true"},
		{[]byte{}, "application/octet-stream", ""},
		{[]byte("\x00\xff\r\n"), "application/octet-stream", ""},
		{[]byte(`{"cut":`), "application/octet-stream", ""},
		{[]byte(" [1]\n"), "application/json", ""},
	} {
		got := post(t.Context(), t, &worker.Record{Value: c.value})
		if !bytes.Equal(got.body, c.value) || got.Header.Get("Content-Type") != c.contentType || got.Header.Get("Keyrail-Tombstone") != c.tombstone {
			t.Errorf("%#v arrived as %q with %v", c.value, got.body, got.Header)
		}
	}
}

func FuzzKeyAndHeadersAreReversible(f *testing.F) {
	var everyByte []byte
	for c := range 256 {
		everyByte = append(everyByte, byte(c))
	}
	for nulls := range uint8(8) {
		f.Add([]byte{}, "", []byte{}, "", []byte{}, nulls)
		f.Add([]byte(" "), "Tenant", []byte("a, b"), "tenant", []byte("  c  "), nulls)
		f.Add([]byte("%41+"), "a;null", []byte("\t"), " a_null ", []byte("%"), nulls)
		f.Add(everyByte, string(everyByte), everyByte, "a,b", []byte("x\r\nHost: y"), nulls)
	}
	post := receiver(f)
	f.Fuzz(func(t *testing.T, key []byte, key1 string, value1 []byte, key2 string, value2 []byte, nulls uint8) {
		orNull := func(bit uint8, b []byte) []byte {
			if nulls&bit != 0 {
				return nil
			}
			return append([]byte{}, b...)
		}
		all := []worker.Header{{Key: key1, Value: orNull(1, value1)}, {Key: key2, Value: orNull(2, value2)}, {Key: key1, Value: orNull(2, value2)}}
		for _, own := range [][]worker.Header{nil, all[:1], all} {
			r := &worker.Record{Key: orNull(4, key), Headers: own}
			gotKey, gotOwn := decode(t, post(t.Context(), t, r).Header)
			if !reflect.DeepEqual(gotKey, r.Key) || !reflect.DeepEqual(gotOwn, own) {
				t.Errorf("sent %#v %#v\ndecoded %#v %#v", r.Key, own, gotKey, gotOwn)
			}
		}
	})
}

func TestRecordCannotSetOtherHeaders(t *testing.T) {
	t.Parallel()
	post := receiver(t)
	r := someRecord()
	plain := post(t.Context(), t, r)

	for _, key := range slices.AppendSeq([]string{"Host", "Authorization", "Keyrail-Tombstone", "x: 1\r\nCookie"}, maps.Keys(plain.Header)) {
		r.Headers = append(r.Headers, worker.Header{Key: key, Value: []byte("1\r\nCookie: 2")})
	}
	got := post(t.Context(), t, r)
	maps.DeleteFunc(got.Header, func(name string, _ []string) bool {
		return name == "Keyrail-Headers" || strings.HasPrefix(name, "Keyrail-Header-")
	})
	if got.Host != plain.Host || !reflect.DeepEqual(got.Header, plain.Header) {
		t.Errorf("got %s %v\nwant %s %v", got.Host, got.Header, plain.Host, plain.Header)
	}
}

func TestOversizedHeadersArePermanentWithoutACall(t *testing.T) {
	t.Parallel()
	h := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	for name, r := range map[string]*worker.Record{
		"key":                {Key: bytes.Repeat([]byte("k"), 2<<20)},
		"value once encoded": {Headers: []worker.Header{{Key: "h", Value: make([]byte, 400<<10)}}},
		"many null headers":  {Headers: make([]worker.Header, 200_000)},
	} {
		if err := h.Handle(t.Context(), r); outcome(err) != "permanent" {
			t.Errorf("%s: %s (%v), want permanent", name, outcome(err), err)
		}
	}
}

func TestTraceContext(t *testing.T) {
	t.Parallel()
	const producer = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	inSpan := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2},
	}))
	post := receiver(t)
	for _, c := range []struct {
		name                                 string
		ctx                                  context.Context
		parent, state, wantParent, wantState string
	}{
		{"the record's", t.Context(), producer, "vendor=1", producer, "vendor=1"},
		{"the span's", inSpan, producer, "vendor=1", "00-01000000000000000000000000000000-0200000000000000-00", ""},
		{"bad parent", t.Context(), producer + "\r\nCookie: 1", "vendor=1", "", ""},
		{"bad state", t.Context(), producer, "vendor=1\r\nCookie: 1", producer, ""},
	} {
		got := post(c.ctx, t, &worker.Record{Headers: []worker.Header{
			{Key: "traceparent", Value: []byte(c.parent)}, {Key: "tracestate", Value: []byte(c.state)},
		}}).Header
		if got.Get("Traceparent") != c.wantParent || got.Get("Tracestate") != c.wantState {
			t.Errorf("%s: got %q %q, want %q %q", c.name, got.Get("Traceparent"), got.Get("Tracestate"), c.wantParent, c.wantState)
		}
	}
}
