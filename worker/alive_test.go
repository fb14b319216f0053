package worker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// A jam is a membership that holds up the loop which asks it for news.
type jam struct {
	membership
	cleared chan struct{}
}

func (j jam) Refused() <-chan error {
	<-j.cleared
	return nil
}

func TestWorkerIsNotAliveWhileItsLoopIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Worker
		group := jam{cleared: make(chan struct{})}
		m := &member{cfg: &Config{CheckpointInterval: time.Second}, group: group}
		w.member.Store(m)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() { _ = m.supervise(ctx) }()

		time.Sleep(2 * time.Minute)
		stuck := w.Alive()
		close(group.cleared)
		time.Sleep(2 * time.Second)
		if stuck || !w.Alive() {
			t.Errorf("alive is %t while the loop is stuck, and %t after", stuck, w.Alive())
		}
	})
}
