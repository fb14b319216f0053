// Package workertest tests handlers, with plain go test and no Kafka.
//
// [Call] and [CallBatch] make one call and return what a worker would make of
// it. [Run] gives a test a [Cluster] in memory and a fake clock, on which whole
// workers run and minutes of retries pass in milliseconds. [NewCluster] is the
// same on the real clock, for a handler that uses the network.
package workertest

import (
	"cmp"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/internal/testhook"
)

// overrunGrace is how long a call may take to notice that its context has ended.
const overrunGrace = 5 * time.Second

const exitedHandler = "the handler ended its goroutine, as t.Fatal and require do; a worker cannot go on from that, so use t.Error in a handler"

var nextOffset atomic.Int64

// NewRecord returns a first attempt at a record that was written now. Each has
// an offset, and so an ID, of its own.
func NewRecord(key, value string, headers ...worker.Header) *worker.Record {
	return &worker.Record{
		Offset: nextOffset.Add(1), Timestamp: time.UnixMilli(time.Now().UnixMilli()),
		Key: []byte(key), Value: []byte(value), Headers: headers, Attempt: 1,
	}
}

// Call passes a copy of record to the route's handler, and judges the call by
// the route's Filter, MaxAge, Timeout, Retry, Outputs and AllowDefer. The route
// needs only a handler. A record without a Topic or an Attempt gets the route's
// topic and attempt 1.
//
// It ends the test if the route is invalid or the handler outlives its timeout.
func Call(t testing.TB, route worker.Route, record *worker.Record) Result {
	t.Helper()
	return CallBatch(t, route, record)[0]
}

// CallBatch is [Call] for a route with a batch handler. It returns a result for
// each record.
func CallBatch(t testing.TB, route worker.Route, records ...*worker.Record) []Result {
	t.Helper()
	if len(records) == 0 {
		t.Fatal("workertest: a batch is never empty: pass at least one record")
	}
	route.Topic = cmp.Or(route.Topic, "test")
	copies := make([]*worker.Record, len(records))
	for i, record := range records {
		if record == nil {
			t.Fatalf("workertest: record %d is nil: make one with NewRecord", i)
		}
		r := *record
		r.Topic, r.Attempt = cmp.Or(r.Topic, route.Topic), max(r.Attempt, 1)
		copies[i] = &r
	}
	rehearsal, err := hooks.Rehearse(route, copies)
	if err != nil {
		t.Fatalf("workertest: %v", err)
	}

	// As in a worker, the context does not end when the call returns.
	ctx, cancel := context.WithTimeout(context.Background(), rehearsal.Timeout)
	t.Cleanup(cancel)
	var judgements []testhook.Judgement
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		judgements = rehearsal.Call(ctx)
	}()
	select {
	case <-ended:
	case <-time.After(rehearsal.Timeout + overrunGrace):
		t.Fatalf("workertest: the handler is still running %v after the route's Timeout of %v: make it obey its context", overrunGrace, rehearsal.Timeout)
	}
	if judgements == nil {
		t.Fatal("workertest: " + exitedHandler)
	}
	results := make([]Result, len(copies))
	for i, j := range judgements {
		results[i] = newResult(copies[i], j)
	}
	return results
}
