// Package worker consumes Kafka topics as a member of a consumer group. It
// keeps each key's records in order, also while one of them waits in a retry
// topic, and commits a record only once it is finished or safely copied.
//
// Describe the work in a [Config], and pass it to [New] and [Worker.Run].
package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/keyrail/keyrail/retrytopics/admin"
)

// A Worker is one member of a consumer group.
type Worker struct {
	cfg     Config
	routes  []*route
	started atomic.Bool
	member  atomic.Pointer[member]
}

// New checks cfg and returns a worker. It does no I/O.
func New(cfg Config) (*Worker, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.Logger = cfg.Logger.With("group", cfg.Group)
	w := &Worker{cfg: cfg}
	shared := new(pool)
	shared.setLimit(cfg.SharedConcurrency)
	for _, r := range cfg.Routes {
		w.routes = append(w.routes, newRoute(&w.cfg, r, shared))
	}
	return w, nil
}

// Run checks the topics, joins the group and handles records until ctx ends.
// It then lets running calls finish, commits, leaves the group and returns
// nil, at most a few seconds after [Config.DrainTimeout]. Calls see ctx's
// values but not its end.
//
// An error means that the worker could not start. Once it has joined, it
// outlasts any fault: see [Worker.Stats] and the log. A worker runs once.
func (w *Worker) Run(ctx context.Context) error {
	if w.started.Swap(true) {
		return errors.New("this worker has already run: make another with New")
	}
	if r := w.cfg.Registerer; r != nil {
		metrics := newCollector(w)
		if err := r.Register(metrics); err != nil {
			return fmt.Errorf("register metrics; two workers of one group need a Registerer each: %w", err)
		}
		defer r.Unregister(metrics)
	}
	m, err := join(ctx, &w.cfg, w.routes)
	if err != nil {
		if ctx.Err() != nil {
			return nil //nolint:nilerr // being stopped is no failure
		}
		return err
	}
	w.member.Store(m)
	defer m.leave()
	return m.supervise(ctx)
}

// Plans returns the side topics that each route needs, for making or checking
// them ahead of [Worker.Run].
func (w *Worker) Plans() []admin.Plan {
	var plans []admin.Plan
	for _, r := range w.cfg.Routes {
		plans = append(plans, r.plan(&w.cfg))
	}
	return plans
}

// Alive is for a liveness probe. It reports false only if the worker's own loop,
// which visits each partition every second, has been stuck for a minute. No
// broker and no handler can bring that about, since a restart would cure neither.
// It never blocks.
func (w *Worker) Alive() bool {
	if m := w.member.Load(); m != nil {
		beat := m.beat.Load()
		return beat == nil || time.Since(*beat) < time.Minute
	}
	return true
}

// Stats may be called at any time, from any goroutine.
func (w *Worker) Stats() Stats {
	var s Stats
	if m := w.member.Load(); m != nil {
		s.Joined = m.group.Joined()
		s.Checkpoints, s.FailedCheckpoints, s.LastCheckpoint = m.checkpointer.Counts()
		s.Assignments, s.Revocations, s.Losses = m.assignments.Load(), m.revocations.Load(), m.losses.Load()
	}
	for _, r := range w.routes {
		rs := r.stats()
		s.Routes = append(s.Routes, rs)
		s.add(rs.Counts, 1)
	}
	return s
}
