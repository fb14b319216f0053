package publish_test

import (
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/worker/publish"
)

func TestPrepare(t *testing.T) {
	t.Parallel()
	const parent = "00-01000000000000000000000000000000-0200000000000000-01"
	borrowed := []publish.Header{
		{Key: "keyrail-id", Value: []byte("old")}, {Key: "traceparent", Value: []byte("old")}, {Key: "tracestate", Value: []byte("old")},
	}
	tests := map[string]struct {
		record publish.Record
		traced bool
		want   string
	}{
		"priority": {record: publish.Record{ID: "1", Priority: 9}, want: "t.p9 keyrail-id=1"},
		"due time rounds up, in UTC": {
			record: publish.Record{ID: "1", DeliverAt: time.Date(2030, 1, 31, 9, 0, 0, 1, time.FixedZone("", 3600))},
			want:   "t keyrail-id=1 keyrail-deliver-at=2030-01-31T08:00:00.001Z",
		},
		"delay":            {record: publish.Record{ID: "1", Delay: time.Minute}, want: "t keyrail-id=1 keyrail-deliver-at=2000-01-01T00:01:00.000Z"},
		"trace context":    {record: publish.Record{ID: "1"}, traced: true, want: "t keyrail-id=1 traceparent=" + parent},
		"borrowed headers": {record: publish.Record{ID: "1", Headers: borrowed}, traced: true, want: "t keyrail-id=1 traceparent=" + parent},
		"a copy":           {record: publish.Record{Verbatim: true, Headers: borrowed}, traced: true, want: "t keyrail-id=old traceparent=old tracestate=old"},
		"a copy, no id":    {record: publish.Record{Verbatim: true}, traced: true, want: "t"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx := t.Context()
				if test.traced {
					ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
						TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled,
					}))
				}
				test.record.Topic = "t"
				r, err := test.record.Prepare(ctx)
				must(t, err)
				got := r.Topic
				for _, h := range r.Headers {
					got += fmt.Sprintf(" %s=%s", h.Key, h.Value)
				}
				if got != test.want {
					t.Errorf("got %s, want %s", got, test.want)
				}
				if again, err := r.Prepare(t.Context()); err != nil || !reflect.DeepEqual(again, r) {
					t.Errorf("preparing %v again gives %v, %v", r, again, err)
				}
			})
		})
	}

	r, err := publish.Record{Topic: "t", Headers: borrowed}.Prepare(t.Context())
	if err != nil || r.ID == "old" || r.ID == "" || string(borrowed[0].Value) != "old" {
		t.Errorf("borrowing headers gives the id %q, %v, and leaves the lender %q", r.ID, err, borrowed[0].Value)
	}
}
