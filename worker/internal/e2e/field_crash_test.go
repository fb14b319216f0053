package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/worker"
)

func TestKillAtEachHopOfAKey(t *testing.T) {
	t.Parallel()
	type hop struct {
		offset  int64
		attempt int
	}
	for _, at := range []hop{{0, 1}, {0, 2}, {0, 3}, {0, 4}, {1, 1}, {1, 2}} {
		t.Run(fmt.Sprintf("offset %d attempt %d", at.offset, at.attempt), func(t *testing.T) {
			t.Parallel()
			var (
				books  account
				pinned atomic.Bool
			)
			g := realTimeCluster(t).Group(1, worker.Route{
				Retry: quick,
				Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
					if (hop{r.Offset, r.Attempt}) == at && !pinned.Swap(true) {
						<-ctx.Done()
						return ctx.Err()
					}
					return books.Handle(ctx, r)
				}),
			})
			flags := []string{"--concurrency", "4", "--retry", "50ms,100ms,200ms", "--timeout", "2m"}
			g.Produce(event("a", "fail fail fail ok"), event("a", "fail ok"))
			victim := g.StartProcess(flags...)
			g.Await("the hop", pinned.Load)
			g.Produce(event("a", "ok"), event("b", "ok"))
			g.Await("another key to pass", func() bool { return len(books.Successes("b")) > 0 })
			victim.Kill()

			successor := g.StartProcess(flags...)
			g.AwaitNoLag()
			successor.Stop()
			expectEqual(t, "dead letters", len(g.Finish()), 0)
			expectOffsets(t, "successes", slices.Compact(books.Successes("a")), 0, 1, 2)
		})
	}
}

func TestShutdownInTroubleEndsInTimeAndSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	const drain = 2 * time.Second
	// After the drain deadline, the last checkpoint and leaving the group get this long.
	const grace = 10 * time.Second
	for name, trouble := range map[string]func(*group, *member){
		"in a rebalance": func(g *group, _ *member) {
			g.Start()
			g.Await("the rebalance to begin", func() bool {
				described, err := g.Admin.DescribeGroups(g.Context(), g.Config.Group)
				return err == nil && len(described[g.Config.Group].Members) == 2
			})
		},
		"with the broker gone": func(_ *group, m *member) { m.Cut() },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(2, worker.Route{Timeout: time.Hour, Retry: quick})
				g.Config.DrainTimeout, g.Config.SessionTimeout = drain, shortSession
				for partition := range g.partitions {
					g.Expect(g.ProduceTo(g.Names.Source, partition, event("a", "hang"), event("a", "ok"))...)
				}
				w := g.Start()
				g.AwaitCalls(2)
				g.Config.Routes[0].Handler = alwaysSucceed
				g.Ledger.Fault()
				trouble(g, w)

				began := time.Now()
				w.cancel()
				_ = w.Wait() // without a broker it may report its last checkpoint
				if onFakeTime {
					expectBetween(t, "time to stop", time.Since(began), drain/2, drain+grace)
				}
				g.Start()
				g.Finish()
				expectEqual(t, "calls", len(g.Calls()), 6)
				for _, c := range g.Calls() {
					expectEqual(t, fmt.Sprint("attempt of offset ", c.Offset), c.Attempt, 1)
				}
			})
		})
	}
}

func TestEvictedWorkerDoesNotWaitOutItsDrain(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick})
		g.Config.DrainTimeout = time.Minute
		w := g.Start()
		g.AwaitCommitted(0)
		evicted := c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.UnknownMemberID, Count: -1})
		g.Ledger.Fault()
		g.Produce(event("a", "ok"))
		g.AwaitCalls(1)

		began := time.Now()
		w.Stop()
		expectBetween(t, "time to let go", time.Since(began), 0, time.Second)
		evicted.Remove()
		g.Start()
		g.Finish()
	})
}
