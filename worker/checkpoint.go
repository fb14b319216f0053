package worker

import (
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

// renewInterval keeps the commits of topics that the group does not subscribe
// to from expiring.
const renewInterval = time.Hour

// These methods make a tenure a [kafka.Owner].

func (t *tenure) Snapshot() *core.Checkpoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.phase == gone {
		return nil
	}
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
