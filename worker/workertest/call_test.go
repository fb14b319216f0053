package workertest_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest"
)

var errBusy = errors.New("busy")

func returning(err error) worker.HandlerFunc {
	return func(context.Context, *worker.Record) error { return err }
}

// Each case runs with no broker and then in a worker, and the two must agree.
func TestCallJudgesAsAWorkerDoes(t *testing.T) {
	deferring := func(d time.Duration) worker.HandlerFunc {
		return func(context.Context, *worker.Record) error {
			return worker.Defer(time.Now().Add(d).Truncate(time.Hour))
		}
	}
	emitting := func(topic string, size int, result error) worker.HandlerFunc {
		return func(_ context.Context, r *worker.Record) error {
			return errors.Join(r.Emit(worker.Output{Topic: topic, Key: r.Key, Value: make([]byte, size)}), result)
		}
	}
	out := []string{"out"}
	for name, c := range map[string]struct {
		route   worker.Route
		want    string // starts the result's text
		emitted int
	}{
		"success":           {route: worker.Route{Handler: returning(nil)}, want: "done"},
		"error":             {route: worker.Route{Handler: returning(errBusy)}, want: "retry after 1s: busy"},
		"immediate retry":   {route: worker.Route{Handler: returning(errBusy), Retry: retrytopics.List().WithImmediate(1)}, want: "retry at once: busy"},
		"no retry":          {route: worker.Route{Handler: returning(errBusy), Retry: retrytopics.List()}, want: "exhausted: busy"},
		"at most once":      {route: worker.Route{Handler: returning(errBusy), AtMostOnce: true}, want: "exhausted: busy"},
		"long RetryAfter":   {route: worker.Route{Handler: returning(worker.RetryAfter(time.Minute, errBusy))}, want: "retry after 1m0s: busy"},
		"short RetryAfter":  {route: worker.Route{Handler: returning(worker.RetryAfter(time.Millisecond, errBusy))}, want: "retry after 1s: busy"},
		"permanent":         {route: worker.Route{Handler: returning(worker.Permanent(errBusy))}, want: "permanent: busy"},
		"unavailable":       {route: worker.Route{Handler: returning(worker.Unavailable(errBusy))}, want: "unavailable: busy"},
		"unavailable a bit": {route: worker.Route{Handler: returning(worker.RetryAfter(time.Minute, worker.Unavailable(errBusy)))}, want: "unavailable, retry after 1m0s: busy"},
		"no outage guard":   {route: worker.Route{Handler: returning(worker.Unavailable(errBusy)), DisableOutageGuard: true}, want: "retry after 1s: busy"},
		"skip":              {route: worker.Route{Handler: returning(worker.Skip("old news"))}, want: "skipped: old news"},
		"filter":            {route: worker.Route{Handler: returning(errBusy), Filter: func(*worker.Record) bool { return false }}, want: "skipped: the route's filter"},
		"defer":             {route: worker.Route{Handler: deferring(2 * time.Hour), AllowDefer: true}, want: "deferred until 2000-01-01T02:00:00Z"},
		"defer not allowed": {route: worker.Route{Handler: deferring(2 * time.Hour)}, want: "retry after 1s: the handler returned Defer"},
		"defer too far":     {route: worker.Route{Handler: deferring(5 * time.Hour), AllowDefer: true, Horizon: time.Hour}, want: "permanent: the handler deferred"},
		"output":            {route: worker.Route{Handler: emitting("out", 1, nil), Outputs: out}, want: "done", emitted: 1},
		"output of failure": {route: worker.Route{Handler: emitting("out", 1, errBusy), Outputs: out}, want: "retry after 1s: busy"},
		"output not listed": {route: worker.Route{Handler: emitting("out", 1, nil)}, want: `retry after 1s: emit to topic "out"`},
		"output too large":  {route: worker.Route{Handler: emitting("out", 2<<20, nil), Outputs: out}, want: "permanent: emit 2097153 bytes"},
		"panic": {want: "panicked, retry after 1s: panic: busy", route: worker.Route{
			Handler: worker.HandlerFunc(func(context.Context, *worker.Record) error { panic(errBusy) }),
		}},
		"timeout": {want: "retry after 1s: context deadline exceeded", route: worker.Route{
			Handler: worker.HandlerFunc(func(ctx context.Context, _ *worker.Record) error { <-ctx.Done(); return ctx.Err() }),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			workertest.Run(t, func(t *testing.T, cluster *workertest.Cluster) {
				if c.route.Topic = "orders"; !c.route.AtMostOnce {
					c.route.Retry = c.route.Retry.WithJitter(0)
				}
				alone := workertest.Call(t, c.route, workertest.NewRecord("a", "1"))
				cluster.Send("orders", "a", "1")
				inWorker := cluster.Start(worker.Config{Routes: []worker.Route{c.route}}).WaitResults(1)[0]
				for _, got := range []workertest.Result{alone, inWorker} {
					if !strings.HasPrefix(got.String(), c.want) || len(got.Emitted) != c.emitted {
						t.Errorf("got %q with %d outputs, want %q with %d", got, len(got.Emitted), c.want, c.emitted)
					}
					if got.Outcome == workertest.Panicked && (!errors.Is(got.Err, errBusy) || !strings.Contains(got.String(), "call_test.go")) {
						t.Errorf("the panic's value or place is missing from %v", got)
					}
				}
				if alone.After != inWorker.After || !alone.Until.Equal(inWorker.Until) || !reflect.DeepEqual(alone.Emitted, inWorker.Emitted) {
					t.Errorf("Call gave %v, and a worker %v", alone, inWorker)
				}
			})
		})
	}
}

func TestCallFollowsTheScheduleAndLeavesItsRecordAlone(t *testing.T) {
	record := workertest.NewRecord("a", "1")
	for attempt, want := range []string{"retry after 1s: busy", "retry after 1s: busy", "retry after 30s: busy", "retry after 5m0s: busy", "exhausted: busy"} {
		record.Attempt = attempt
		got := workertest.Call(t, worker.Route{Topic: "orders", Handler: returning(errBusy), Priority: 3}, record)
		if got.String() != want || !errors.Is(got.Err, errBusy) || got.Record.Topic != "orders" {
			t.Errorf("attempt %d of topic %s: got %q, want %q", attempt, got.Record.Topic, got, want)
		}
		if record.Topic != "" || record.Attempt != attempt {
			t.Errorf("the record was changed to %+v", record)
		}
	}
}

func TestCallShedsAnOldRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route, record := worker.Route{Handler: returning(nil), MaxAge: time.Minute}, workertest.NewRecord("a", "1")
		young := workertest.Call(t, route, record)
		time.Sleep(2 * time.Minute)
		if old := workertest.Call(t, route, record); young.Outcome != workertest.Done || old.Outcome != workertest.Skipped {
			t.Errorf("got %v and then %v", young, old)
		}
	})
}

func TestNewRecordsHaveDifferentIDs(t *testing.T) {
	if a, b := workertest.NewRecord("k", "v"), workertest.NewRecord("k", "v"); a.ID() == b.ID() {
		t.Errorf("both have the id %s", a.ID())
	}
}

func TestCallBatch(t *testing.T) {
	secondFails := worker.BatchErrors{nil, errBusy, nil, nil, errBusy, nil}
	for name, c := range map[string]struct {
		order  worker.Order
		result error
		want   string
	}{
		"all succeed":     {worker.OrderKey, nil, "done done done done done done"},
		"all fail":        {worker.OrderKey, errBusy, "retry again again retry retry retry"},
		"key order":       {worker.OrderKey, secondFails, "done retry again done retry done"},
		"partition order": {worker.OrderPartition, secondFails, "done retry again again again again"},
		"no order":        {worker.OrderNone, secondFails, "done retry done done retry done"},
		"too few errors":  {worker.OrderNone, worker.BatchErrors{nil}, "retry retry retry retry retry retry"},
	} {
		route := worker.Route{Order: c.order, Outputs: []string{"out"}, Batch: worker.Batch{
			Handler: worker.BatchHandlerFunc(func(_ context.Context, records []*worker.Record) error {
				for _, r := range records {
					if err := r.Emit(worker.Output{Topic: "out"}); err != nil {
						t.Error(err)
					}
				}
				return c.result
			}),
		}}
		a, nullKey := workertest.NewRecord("a", ""), new(worker.Record)
		var got []string
		for i, r := range workertest.CallBatch(t, route, a, a, a, workertest.NewRecord("", ""), nullKey, nullKey) {
			if got = append(got, string(r.Outcome)); (len(r.Emitted) == 1) != (r.Outcome == workertest.Done) {
				t.Errorf("%s: record %d is %v with %d outputs", name, i, r, len(r.Emitted))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
