// Package testhook lets workertest see the worker's own judgement of a call,
// without making that part of the worker's API.
package testhook

import (
	"context"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A Judgement is what the worker made of one record's turn.
type Judgement struct {
	core.Outcome
	Err     error
	Stack   []byte // of a panic
	Fate    core.Fate
	Wait    time.Duration // until the next attempt
	Started time.Time
	// Withdrawn says that an earlier record of the batch holds this one up.
	Withdrawn bool
}

// A Rehearsal is a call that is ready to be made with no broker.
type Rehearsal struct {
	Timeout time.Duration
	Call    func(context.Context) []Judgement
}

// Hooks take package worker's types as parameters, since that imports this.
type Hooks[Worker, Route, Record any] struct {
	// Observe has a worker that is yet to run pass each judgement to see, which
	// is called under a partition's lock.
	Observe func(w *Worker, see func(*Record, Judgement))
	// Rehearse checks a route, and prepares one call of it with the records.
	Rehearse func(Route, []*Record) (Rehearsal, error)
}

// Worker is set by package worker, to the [Hooks] of its types.
var Worker any
