package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

const (
	checkpointInterval = time.Second
	pollInterval       = 100 * ms
)

// A process is a worker, from when it is given the partition. It outlives a
// state that it has to drop.
type process struct {
	cfg         core.Config
	generation  int
	guard       core.Guard
	frozenUntil time.Duration
	replaced    bool // the next worker is on its way
}

type phase uint8

const (
	working  phase = iota
	stopping       // calls drain, then a last checkpoint
	dropping       // calls drain, then the state is thrown away
	gone
)

// An owner drives one core.Partition. It acts only on the signals that a
// worker has, so a wake-up that the core loses is lost here too.
type owner struct {
	*process
	w      *world
	id     int
	p      *core.Partition // nil while it loads
	phase  phase
	view   *view
	calls  []*call
	wakeAt time.Time // of the timer that is set

	reader
	checkpointer
}

type call struct {
	*core.Call
	record    *record
	followers []*core.Call
}

func (w *world) startOwner(p *process) {
	o := &owner{process: p, w: w, id: len(w.owners)}
	w.owners = append(w.owners, o)
	w.logf("owner %d starts with order %d and tiers %v", o.id, p.cfg.Order, p.cfg.Schedule.Tiers())
	o.after(w.latency(), o.load)
}

// deposed reports whether the group has moved on. The lease has run out by
// then, so no call starts; all else goes on until the owner hears of it.
func (o *owner) deposed() bool { return o.generation != o.w.broker.generation }

// after runs one of the owner's own steps.
func (o *owner) after(d time.Duration, run func()) {
	o.w.after(d, func() {
		switch {
		case o.phase == gone:
		case o.w.elapsed < o.frozenUntil:
			o.after(o.frozenUntil-o.w.elapsed, run)
		default:
			run()
		}
	})
}

func (o *owner) load() {
	w := o.w
	stored := w.broker.stableCommits(o.cfg)
	if stored == nil {
		o.after(w.upTo(pollInterval), o.load)
		return
	}
	o.view = w.ledger.resume(o)
	o.after(w.latency(), func() {
		w.broker.listBounds(stored)
		o.after(w.upTo(checkpointInterval), o.listSideEnds)
		o.p = core.Recover(w.plant.config(o.cfg), w.plant.limits(w.limits), stored)
		o.after(w.upTo(checkpointInterval), o.tick)
		o.react()
	})
}

// logs returns the logs that the owner is bound to keep committed.
func (o *owner) logs() (logs []*log) {
	for _, id := range core.Logs(o.cfg, nil) {
		logs = append(logs, o.w.broker.log(id))
	}
	return logs
}

// react follows every event that reaches the partition.
func (o *owner) react() {
	if o.phase == working {
		o.dispatch()
		o.refreshReads()
		if o.p.WantsEnd() {
			o.listEnd()
		}
	}
	if !o.deposed() {
		o.heedWarnings()
		o.view.checkMemory()
		o.view.checkIsolation()
	}
	switch {
	case o.phase == dropping && len(o.calls) == 0:
		o.leave()
	case o.phase == stopping && len(o.calls) == 0 || o.p.Pressing():
		o.requestCheckpoint()
	}
}

// dispatch starts all the calls that may start, and sets the timer.
func (o *owner) dispatch() {
	now := o.w.plant.time(o.w.now())
	var permitsChange time.Time
	for {
		var c *core.Call
		switch {
		case len(o.calls) >= o.w.concurrency || o.deposed():
			o.p.Next(now, 0)
		case !o.guard.Down():
			c = o.p.Next(now, core.AllKinds)
		default:
			var first, second core.Kinds
			first, second, permitsChange = o.guard.Permits(o.cfg.Partition, now)
			if c = o.p.Next(now, first); c == nil && second != 0 {
				c = o.p.Next(now, second)
			}
			if c != nil {
				o.guard.Probing(o.cfg.Partition, now)
			}
		}
		if c == nil {
			break
		}
		o.start(c)
	}
	o.wakeBy(permitsChange)
	// A serial partition's goroutine is in its call, and watches no timer.
	if len(o.calls) == 0 || o.cfg.Lookahead > 0 {
		o.wakeBy(o.p.WakeAt())
	}
}

func (o *owner) wakeBy(t time.Time) {
	if t.IsZero() || !o.wakeAt.IsZero() && !t.Before(o.wakeAt) || o.w.plant == noTimer {
		return
	}
	o.wakeAt = t
	o.after(t.Sub(o.w.now()), func() {
		if o.wakeAt.Equal(t) {
			o.wakeAt = time.Time{}
			o.react()
		}
	})
}

func (o *owner) start(started *core.Call) {
	w := o.w
	if w.batch > 0 && !o.guard.Down() && w.oneIn(8) { // it does not suit the batch
		o.p.Withdraw(started)
		return
	}
	o.view.checkPermitted(started)
	c := &call{Call: started, record: o.view.started(started)}
	o.follow(c)
	o.run(c)
}

func (o *owner) run(c *call) {
	w := o.w
	o.calls, w.lastCall = append(o.calls, c), w.elapsed
	if c.record != nil {
		outcome, took := w.handle(c.record)
		o.after(took, func() { o.finish(c, outcome) })
	}
}

// finish ends a call, unless it has ended already.
func (o *owner) finish(c *call, outcome core.Outcome) {
	i := slices.Index(o.calls, c)
	if i < 0 {
		return
	}
	o.calls = slices.Delete(o.calls, i, i+1)
	if outcome.Verdict == core.Cancelled && o.cfg.AtMostOnce {
		outcome.Verdict = core.Failed
	}
	if o.chain(c, outcome) {
		return
	}
	o.finishBatch(c, outcome)
	o.react()
}

func (o *owner) finishOne(c *core.Call, r *record, outcome core.Outcome) {
	now := o.w.now()
	o.view.checkIntact(r, &c.Record)
	outcome.Outputs = output(r)
	if inPause := outcome.Verdict == core.Failed && c.Replays() > 0 && o.p.Paused(); o.w.guarded && !inPause && (outcome.Verdict != core.Succeeded || !o.guard.Calm()) {
		outcome.Verdict = o.guard.Judge(c, outcome, now)
	}
	fate, wait := o.p.Finish(c, outcome, now)
	o.view.ended(r, outcome, fate, wait)
}

func (o *owner) cancelCalls() {
	for _, c := range o.calls {
		o.after(o.w.latency(), func() { o.finish(c, core.Outcome{Verdict: core.Cancelled}) })
	}
}

// heedWarnings plays the operator, who cures a halt that the scenario has
// earned and restarts the worker. Any other halt or notice is a false alarm.
func (o *owner) heedWarnings() {
	w := o.w
	for _, notice := range o.p.Notices() {
		junk := strings.HasPrefix(notice, "passing over") && w.ledger.junk
		if !junk && (!strings.Contains(notice, "no usable commit") || o.view.resumed) {
			w.fail(Finishes, "owner %d gives a false alarm: %s", o.id, notice)
		}
	}
	switch halt := o.p.Halted(); {
	case halt == nil:
		return
	case o.view.hopeless:
		w.config.SkipFailed = true
	case o.cfg.MaxCopyBytes == smallCopyBytes && strings.Contains(halt.Error(), "takes at most"):
		w.config.MaxCopyBytes = ample
	default:
		w.fail(Finishes, "owner %d halted: %v", o.id, halt)
	}
	o.stop()
}

// stop gives the partition up in good order.
func (o *owner) stop() {
	if o.phase != working {
		return
	}
	o.w.logf("owner %d stops", o.id)
	if o.phase = stopping; o.p == nil {
		o.leave()
	} else {
		o.after(0, o.react)
	}
}

// leave ends the owner. One that dropped its state recovers again.
func (o *owner) leave() {
	again := o.phase == dropping && !o.replaced
	if o.phase = gone; again {
		o.w.startOwner(o.process)
	} else {
		o.replace(o.w.latency())
	}
}

// replace has the group give the partition to another worker after a while.
func (o *owner) replace(after time.Duration) {
	if !o.replaced {
		o.replaced = true
		o.w.after(after, o.w.assign)
	}
}
