package worker

import (
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

// renewInterval keeps the commits of topics that the group does not subscribe
// to from expiring.
const renewInterval = time.Hour

// longestLinger is how long copies wait for others to share their transaction.
const longestLinger = 100 * time.Millisecond

// press brings the next checkpoint forward.
func (t *tenure) press() {
	checkpointer := t.partition.member.checkpointer
	if t.state.Hurried() {
		checkpointer.Request(&t.seat)
	} else if !t.pressing {
		t.pressing = true
		t.route.linger(checkpointer, &t.seat)
	}
}

// linger asks for a seat's checkpoint soon enough that no retry is late.
func (r *route) linger(checkpointer *kafka.Checkpointer, seat *kafka.Seat) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lingering = append(r.lingering, seat); len(r.lingering) > 1 {
		return
	}
	wait := longestLinger
	if tiers := r.sides.Tiers; len(tiers) > 0 {
		wait = min(wait, tiers[0]/8)
	}
	time.AfterFunc(wait, func() {
		r.mu.Lock()
		seats := r.lingering
		r.lingering = nil
		r.mu.Unlock()
		checkpointer.Request(seats...)
	})
}

// These methods make a tenure a [kafka.Owner].

func (t *tenure) Snapshot() *core.Checkpoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.phase == gone {
		return nil
	}
	t.pressing = false
	now := time.Now()
	renew := now.Sub(t.renewed) >= renewInterval
	cp := t.state.Snapshot(now, renew)
	if cp == nil {
		t.settle()
	} else if renew {
		t.renewed = now
	}
	return cp
}

func (t *tenure) Live() bool { return !closed(t.dropped) }

func (t *tenure) Acked(cp *core.Checkpoint, written []int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.phase == gone {
		return
	}
	if err := t.state.Acked(written); err != nil {
		t.rebuild(err)
		return
	}
	t.committed, t.refused = cp.Commits[0].Offset, nil
	if t.phase == flushing {
		t.partition.member.checkpointer.Request(&t.seat)
	}
	kafka.Signal(t.wake)
}

func (t *tenure) Refused(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused = cause
	t.report()
	t.settle()
}

func (t *tenure) Unknown(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rebuild(cause)
}

// settle ends the wait for the last checkpoint, if there is one.
func (t *tenure) settle() {
	if t.phase == flushing && !closed(t.settled) {
		close(t.settled)
	}
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
