package handlers_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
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
		err := handlers.Forward("wide", nil).Handle(t.Context(), r)
		want := []worker.Output{{Topic: "wide", Key: []byte("a"), Headers: c.want}}
		if got := r.Emitted(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: emitted %q (%v), want %q", name, got, err, want)
		}
		if shared[len(c.own)].Key != "neighbour" {
			t.Errorf("%s: a neighbour's header was overwritten", name)
		}
	}
}

func TestForwardRekeys(t *testing.T) {
	h := handlers.Forward("by-customer", func(r *worker.Record) ([]byte, error) {
		if r.Value == nil {
			return nil, worker.Skip("a tombstone names no customer")
		}
		return r.Value[:3], nil
	})
	r := &worker.Record{Key: []byte("order-1"), Value: []byte("Ada, 1200")}
	err := h.Handle(t.Context(), r)
	if got := r.Emitted(); err != nil || len(got) != 1 || string(got[0].Key) != "Ada" || string(got[0].Value) != "Ada, 1200" {
		t.Errorf("emitted %q (%v)", got, err)
	}
	r = new(worker.Record)
	if err := h.Handle(t.Context(), r); !errors.Is(err, worker.ErrSkipped) || len(r.Emitted()) > 0 {
		t.Errorf("a record that rekey skips emitted %q (%v)", r.Emitted(), err)
	}
}
