// Package sim runs the real core against a model of Kafka, under faults, and
// checks keyrail's promises at every step. A run has one goroutine and a
// virtual clock, so its seed decides all that happens.
//
// A feature joins in three places: the scenario draws it, the owner drives it
// as the worker does, and the ledger says what it may and must do. The ledger
// works from what the handler saw and what Kafka holds, not from the core's
// own bookkeeping.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

const (
	// A run is stuck after this long without a call, or this many steps.
	patience = 5 * time.Minute
	maxSteps = 2_000_000
)

var names = retrytopics.Names{Group: "g", Source: "t"}

// Run simulates the scenario that seed stands for, and returns the first
// promise that it broke, or nil. It writes each step to trace, if not nil.
func Run(seed uint64, trace io.Writer) *Violation {
	w := newWorld(seed, drawScenario)
	w.trace = trace
	return w.run()
}

// A world is one source partition with its side logs, its producer, the
// dependency behind its handler, and the workers that own it in turn.
type world struct {
	clock
	scenario
	rng   *rand.Rand
	trace io.Writer
	plant plant

	broker   broker
	ledger   ledger
	operator operator
	owners   []*owner // the last is the one that the group knows

	lastCall  time.Duration
	finished  bool
	violation *Violation
}

func newWorld(seed uint64, draw func(*rand.Rand) scenario) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0))}
	w.scenario = draw(w.rng)
	w.broker.init(w)
	w.ledger.init(w)
	w.operator.init(w)
	return w
}

func (w *world) run() (v *Violation) {
	defer func() {
		if r := recover(); r != nil {
			w.fail(Finishes, "panic: %v\n%s", r, debug.Stack())
			v = w.violation
		}
	}()
	w.logf("%s", &w.scenario)
	w.produce(0)
	w.assign()
	for steps := 0; w.violation == nil && !w.finished; steps++ {
		if steps == maxSteps || w.elapsed-w.lastCall > patience || !w.step() {
			w.fail(Finishes, "stuck after %d steps: %s", steps, w.unsettled())
		}
		w.injectFault()
	}
	return w.violation
}

func (w *world) owner() *owner { return w.owners[len(w.owners)-1] }

// assign gives the partition to a new worker, whose settings may differ.
func (w *world) assign() {
	w.broker.generation++
	cfg := w.config
	cfg.Schedule, cfg.Seed = pick(w.rng, w.schedules...), w.rng.Uint64()
	if w.mixedOrders {
		cfg.Order = pick(w.rng, core.OrderKey, core.OrderNone)
	}
	w.startOwner(&process{cfg: cfg, generation: w.broker.generation})
}

// unsettled says what keeps the run from being over, or "" if nothing does.
func (w *world) unsettled() string {
	o := w.owner()
	if o.p == nil || o.phase != working {
		return "the partition has no working owner"
	}
	status := o.p.Status()
	if r := w.ledger.firstUnfinished(); r != nil {
		return fmt.Sprintf("no checkpoint has %v finished; %+v", r, status)
	}
	if status != (core.Status{Counts: status.Counts}) {
		return fmt.Sprintf("state is left over: %+v", status)
	}
	if len(w.broker.unmarked) > 0 {
		return "a transaction is open"
	}
	for _, l := range o.logs() {
		if lag := w.broker.lag(l); lag != 0 {
			return fmt.Sprintf("%v has a lag of %d", l, lag)
		}
	}
	return ""
}

// settle ends the run once all is finished and every lag reads zero.
func (w *world) settle() {
	if w.ledger.firstUnfinished() != nil || w.unsettled() != "" {
		return
	}
	w.ledger.checkLetters()
	w.finished = true
}

func (w *world) fail(p Promise, format string, args ...any) {
	if w.violation == nil {
		w.violation = &Violation{Promise: p, At: w.elapsed, Detail: fmt.Sprintf(format, args...)}
	}
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%12.6f  %s\n", w.elapsed.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.rng.Int64N(int64(d) + 1))
}

// latency returns the time of one hop: mostly short, but now and then long
// enough for anything else to overtake it.
func (w *world) latency() time.Duration {
	if w.oneIn(w.slowHops) {
		return w.upTo(500 * time.Millisecond)
	}
	return w.upTo(3 * time.Millisecond)
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }
