package workertest

import (
	"fmt"
	"os"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyrail/keyrail/worker/internal/kafka"
)

const (
	// beatInterval is how often, on the fake clock, a test shows that it is alive.
	beatInterval = time.Minute
	// longestSleep is how long the fake clock may run on with no worker.
	longestSleep = 366 * 24 * time.Hour

	// A test that shows no sign of life is looked at each real second. It fails
	// once nothing in it has changed for frozenLooks, and otherwise after busyLooks.
	frozenLooks = 3
	busyLooks   = 120
)

// Run runs test with a new cluster, in a [synctest] bubble. There the clock jumps
// ahead whenever every goroutine is waiting, so retries and time.Sleep take next
// to no time. Make the handler, and any channel that it uses, inside test.
//
// The clock stands still while a goroutine waits for a socket or a mutex. Run
// fails such a test within seconds and shows the goroutine; use [NewCluster]
// for it. Call t.Parallel and t.Run outside test.
func Run(t *testing.T, test func(t *testing.T, c *Cluster)) {
	t.Helper()
	var (
		b        bubble
		idle     idleness
		passed   bool
		deadlock any
	)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer func() { deadlock = recover() }()
		synctest.Test(t, func(t *testing.T) {
			t.Helper()
			b.note(debug.Stack())
			c := newCluster(t, fakeClock, &idle)
			go c.monitor()
			test(t, c)
		})
		passed = true
	}()

	looks := time.NewTicker(time.Second)
	defer looks.Stop()
	for still, seen := 0, int64(0); ; {
		select {
		case <-ended:
			if deadlock != nil {
				t.Fatalf("workertest: %v\n%s", deadlock, b.leftBehind())
			}
			if !passed {
				t.FailNow()
			}
			return
		case <-looks.C:
		}
		if now := idle.beats.Load(); now != seen {
			still, seen, b.last = 0, now, nil
			continue
		}
		still++
		if cause := b.frozen(still >= busyLooks); cause != "" {
			// The test's log would be lost if a deferred call now touched the bubble.
			fmt.Fprintf(os.Stderr, "workertest: the fake clock of %s has stood still for %ds: %s\n\n", t.Name(), still, cause)
			t.Fatal("workertest: the fake clock stands still; the cause is on standard error")
		}
	}
}

// monitor beats until the test ends. It gives up on a test that waits for what
// never comes, since timers would keep the fake clock going for ever.
func (c *Cluster) monitor() {
	for kafka.Sleep(c.ctx, beatInterval) {
		c.idle.beats.Add(1)
		lasted, patience := c.idle.state()
		if c.running.Load() == 0 {
			patience = max(patience, longestSleep)
		}
		if lasted-2*beatInterval > patience { // a Wait would have said more by now
			c.t.Errorf("workertest: the test has waited %v with no record finishing; "+
				"to wait longer, stop the worker first or call Cluster.SetPatience", patience)
			c.end()
		}
	}
}
