package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

// maxRounds is how many runs a step reads before it lets go of the lock.
const maxRounds = 4

// A tenure is one state of a partition, from its recovery until it is dropped.
// Fetches, calls and checkpoints belong to a tenure, so none that ends late can
// touch the next.
//
// Locks are taken in the order member, partition, tenure, and then the route's
// guard, pool, fuse or own. None is held during a call or a request.
type tenure struct {
	partition *partition
	route     *route
	seat      kafka.Seat
	topics    map[core.Log]topic

	ctx         context.Context // the parent of its calls' contexts
	cancelCalls context.CancelFunc

	wake    chan struct{} // for the partition's goroutine
	arrived atomic.Bool   // a cursor has news
	idle    chan struct{} // closed once it has stopped and no call is running
	settled chan struct{} // closed once no further checkpoint can help
	dropped chan struct{}

	mu    sync.Mutex
	state *core.Partition
	phase phase
	reader
	caller
	briskness
	standing
	pressing bool // a checkpoint has been asked for since the last snapshot
	offered  bool // to the pool
	timer    *time.Timer
	timerAt  time.Time
}

type phase uint8

const (
	serving  phase = iota
	stopping       // no call starts
	flushing       // and the last checkpoint is awaited
	gone
)

func newTenure(p *partition, stored map[core.Log]core.Stored) *tenure {
	r := p.route
	t := &tenure{
		partition: p, route: r, topics: r.topicsOf(stored),
		wake: make(chan struct{}, 1), idle: make(chan struct{}), settled: make(chan struct{}), dropped: make(chan struct{}),
		state:    core.Recover(r.coreConfig(p.number), p.limits, stored),
		reader:   reader{cursors: map[core.Log]*kafka.Cursor{}, share: p.limits.Bytes},
		standing: standing{began: time.Now(), committed: -1, notices: kafka.Throttle(p.log, failuresPerSecond)},
	}
	source := stored[core.Source]
	t.resumed, t.sourceEnd = max(source.Committed, source.Start), source.End
	t.seat = kafka.Seat{Owner: t, Names: r.sides.Names, Partition: p.number, Plain: !r.sides.DLQ && r.outlets == nil}
	t.ctx, t.cancelCalls = context.WithCancel(p.member.ctx)
	t.timer = time.AfterFunc(time.Hour, func() { kafka.Signal(t.wake) })
	return t
}

// serve is the partition's goroutine until the tenure is dropped and its calls
// have returned.
func (t *tenure) serve() {
	for {
		t.mu.Lock()
		t.timerAt = time.Time{} // it may have fired a moment early by the wall clock
		t.state.SetLookahead(t.lookahead())
		if t.route.pool.unused() {
			t.work(false)
		} else {
			t.offer(time.Now())
		}
		t.mu.Unlock()
		select {
		case <-t.wake:
		case <-t.dropped:
			<-t.idle
			return
		}
	}
}

// offer does the work that needs no call, and asks the pool for the rest.
func (t *tenure) offer(now time.Time) {
	t.step(now, false)
	if t.mayCall(now) && t.state.Ready() {
		t.route.pool.offer(t)
	}
}

func (t *tenure) mayCall(now time.Time) bool {
	return t.phase == serving && t.unreadable == nil && t.refused == nil &&
		t.partition.member.group.Leased(now) && !t.route.paused.Load() &&
		(!t.route.fuse.isBlown() || t.state.Paused()) // which lets only replays run
}

// step moves the state as far as it can go, and returns a call to start if one
// is wanted and allowed. It must follow every event.
func (t *tenure) step(now time.Time, wanted bool) (c *core.Call) {
	for round := 0; t.phase == serving; round++ {
		if t.state.Hungry() || t.arrived.Load() {
			t.read()
		}
		if c == nil && wanted && t.mayCall(now) {
			c = t.start(now)
		} else {
			t.state.Next(now, 0)
		}
		if !t.state.Hungry() {
			break
		}
		if round == maxRounds {
			kafka.Signal(t.wake)
			break
		}
	}
	if t.state.Pressing() {
		t.press()
	}
	if t.state.WantsEnd() {
		go t.listEnd()
	}
	t.report()
	t.setTimer(now)
	return c
}

// setTimer ignores a time that has passed: it waits for a call, whose end is
// an event.
func (t *tenure) setTimer(now time.Time) {
	at := t.state.WakeAt()
	if at.IsZero() && t.resumeAt.IsZero() {
		return
	}
	if t.resumeAt.After(now) && (!at.After(now) || t.resumeAt.Before(at)) {
		at = t.resumeAt
	}
	if at.After(now) && !at.Equal(t.timerAt) && t.phase == serving {
		t.timerAt = at
		t.timer.Reset(at.Sub(now))
	}
}

func (t *tenure) setLimits(limits core.Limits) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state.SetLimits(limits)
	t.share = limits.Bytes
	kafka.Signal(t.wake)
}

// enter moves on to a later phase, and never back.
func (t *tenure) enter(next phase) {
	if next <= t.phase {
		return
	}
	if t.phase == serving {
		t.timer.Stop()
		t.closeCursors()
		if t.state.Running() == 0 {
			close(t.idle)
		}
	}
	switch t.phase = next; next {
	case flushing:
		t.state.Close()
	case gone:
		t.cancelCalls()
		close(t.dropped)
		t.publish()
	}
}

// drop gives up the state, with whatever no checkpoint covers.
func (t *tenure) drop() { t.advanceTo(gone) }

func (t *tenure) advanceTo(next phase) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.enter(next)
}

// rebuild drops a state that may have parted from Kafka's. The lock must be held.
func (t *tenure) rebuild(cause error) {
	if t.phase != gone {
		t.partition.log.Warn("rebuilding the partition from Kafka; its work since the last checkpoint will be repeated", "cause", cause)
		t.enter(gone)
	}
}
