package worker

import (
	"sync"
	"time"
)

const (
	// cancelGrace is how long a cancelled call gets to return, so that it does
	// not run beside the next owner's.
	cancelGrace = 500 * time.Millisecond
	// flushGrace is the least time that the last checkpoint gets.
	flushGrace = 2 * time.Second
)

// drain hands partitions over with nothing to repeat, provided that their
// calls end by the drain deadline. A shutdown and a revocation may both drain
// the same partition.
func (m *member) drain(partitions []*partition) {
	deadline := time.Now().Add(m.cfg.DrainTimeout)
	var drains sync.WaitGroup
	for _, p := range partitions {
		if t := p.stop(); t != nil {
			t.advanceTo(stopping)
			drains.Go(func() { t.drain(deadline) })
		}
	}
	drains.Wait()
	m.remove(partitions)
}

func (t *tenure) drain(deadline time.Time) {
	log, checkpointer := t.partition.log, t.partition.member.checkpointer
	// A slow call must not keep the finished ones from being committed.
	checkpointer.Request(&t.seat)
	if !await(t.idle, nil, time.Until(deadline)) {
		log.Warn("cancelling the calls that are still running at the drain deadline; the next owner repeats them")
		t.cancelCalls()
		await(t.idle, nil, cancelGrace)
	}
	t.advanceTo(flushing)
	checkpointer.Request(&t.seat)
	if checkpointer != nil && !await(t.settled, t.dropped, max(time.Until(deadline), flushGrace)) {
		log.Warn("the last checkpoint did not succeed in time; the work since the one before will be repeated")
	}
	t.drop()
}

// await reports whether either channel is closed within patience.
func await(a, b <-chan struct{}, patience time.Duration) bool {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-a:
	case <-b:
	case <-timer.C:
		return closed(a)
	}
	return true
}
