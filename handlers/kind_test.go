package handlers_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest"
)

// ofKinds returns a record with a header named kind for each value.
func ofKinds(values ...string) *worker.Record {
	r := new(worker.Record)
	for _, v := range values {
		r.Headers = append(r.Headers, worker.Header{Key: "kind", Value: []byte(v)})
	}
	return r
}

func ExampleByHeader() {
	say := func(text string) worker.HandlerFunc {
		return func(context.Context, *worker.Record) error { fmt.Println(text); return nil }
	}
	h := handlers.ByHeader("kind", map[string]worker.Handler{"sms": say("texting"), "email": say("mailing")})

	for _, r := range []*worker.Record{ofKinds("email"), ofKinds("sms"), ofKinds("fax"), ofKinds()} {
		if err := h.Handle(context.Background(), r); errors.Is(err, worker.ErrPermanent) {
			fmt.Println("dead letter:", err)
		}
	}
	// Output:
	// mailing
	// texting
	// dead letter: the record's kind header is none of ["email" "sms"]
	// dead letter: the record has no kind header
}

func TestByHeaderReturnsTheHandlersOutcome(t *testing.T) {
	down := worker.Unavailable(errors.New("no gateway"))
	h := handlers.ByHeader("kind", map[string]worker.Handler{
		"": worker.HandlerFunc(func(context.Context, *worker.Record) error { return down }),
	})
	if got := call(t, h, ofKinds("sms", "")); got.Outcome != workertest.Unavailable || !errors.Is(got.Err, down) {
		t.Errorf("a record whose last kind is empty is %v", got)
	}
	if got := call(t, h, ofKinds()); got.Outcome != workertest.Permanent {
		t.Errorf("a record with no kind is %v", got)
	}
}

func TestHeaderIs(t *testing.T) {
	passes := handlers.HeaderIs("kind", "sms", "")
	for r, want := range map[*worker.Record]bool{
		ofKinds("sms"):          true,
		ofKinds(""):             true,
		ofKinds("email", "sms"): true,
		ofKinds("sms", "email"): false,
		ofKinds("SMS"):          false,
		ofKinds():               false,
	} {
		if passes(r) != want {
			t.Errorf("headers %q: want %v", r.Headers, want)
		}
	}
}
