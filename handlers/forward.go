package handlers

import (
	"context"
	"slices"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// Forward returns a handler that copies each record to topic, once and in the
// route's order. The topic must be among the route's Outputs. rekey, unless it
// is nil, gives the copy's key, and its error is the handler's.
//
// The copy has a fresh timestamp, and the record's value and headers. It has the
// record's ID too, so that copies made again after a seek are known for repeats.
// A keyrail-deliver-at header stays: either it has passed, or it is for the next
// consumer to honour.
func Forward(topic string, rekey func(*worker.Record) ([]byte, error)) worker.Handler {
	return worker.HandlerFunc(func(_ context.Context, r *worker.Record) (err error) {
		out := worker.Output{Topic: topic, Key: r.Key, Value: r.Value, Headers: r.Headers}
		if rekey != nil {
			if out.Key, err = rekey(r); err != nil {
				return err
			}
		}
		if id, _ := r.Header(retrytopics.ID); len(id) == 0 {
			out.Headers = append(slices.Clip(r.Headers), worker.Header{Key: retrytopics.ID, Value: []byte(r.ID())})
		}
		return r.Emit(out)
	})
}
