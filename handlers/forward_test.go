package handlers_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest"
)

func TestForwardKeepsTheRecordAndItsID(t *testing.T) {
	due := worker.Header{Key: "keyrail-deliver-at", Value: []byte("2027-01-02T15:04:05Z")}
	id := func(text string) worker.Header { return worker.Header{Key: "keyrail-id", Value: []byte(text)} }
	for name, c := range map[string]struct{ own, want []worker.Header }{
		"no id":       {[]worker.Header{due}, []worker.Header{due, id("orders:3:42:1000")}},
		"an empty id": {[]worker.Header{id("")}, []worker.Header{id(""), id("orders:3:42:1000")}},
		"its own id":  {[]worker.Header{id("abc"), due}, []worker.Header{id("abc"), due}},
	} {
		// Records share their headers' memory with their neighbours.
		shared := append(append([]worker.Header{}, c.own...), worker.Header{Key: "neighbour"})
		r := &worker.Record{
			Topic: "orders", Partition: 3, Offset: 42, Timestamp: time.UnixMilli(1000), Key: []byte("a"), Headers: shared[:len(c.own)],
		}
		got := workertest.Call(t, worker.Route{Handler: handlers.Forward("wide", nil), Outputs: []string{"wide"}}, r)
		want := []worker.Output{{Topic: "wide", Key: []byte("a"), Headers: c.want}}
		if !reflect.DeepEqual(got.Emitted, want) {
			t.Errorf("%s: emitted %q (%v), want %q", name, got.Emitted, got, want)
		}
		if shared[len(c.own)].Key != "neighbour" {
			t.Errorf("%s: a neighbour's header was overwritten", name)
		}
	}
}

func TestForwardWorksOnARecordThatNoWorkerMade(t *testing.T) {
	r := &worker.Record{Value: []byte("1")}
	if err := handlers.Forward("wide", nil).Handle(t.Context(), r); err != nil {
		t.Error(err)
	}
}

func TestForwardRekeys(t *testing.T) {
	h := handlers.Forward("by-customer", func(r *worker.Record) ([]byte, error) {
		if r.Value == nil {
			return nil, worker.Skip("a tombstone names no customer")
		}
		return r.Value[:3], nil
	})
	route := worker.Route{Handler: h, Outputs: []string{"by-customer"}}
	got := workertest.Call(t, route, workertest.NewRecord("order-1", "Ada, 1200"))
	if out := got.Emitted; len(out) != 1 || string(out[0].Key) != "Ada" || string(out[0].Value) != "Ada, 1200" {
		t.Errorf("emitted %q (%v)", out, got)
	}
	if got := workertest.Call(t, route, new(worker.Record)); got.Outcome != workertest.Skipped {
		t.Errorf("a record that rekey skips is %v", got)
	}
}
