package e2e

import (
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

func TestWorkerStoppedOrStartedEveryTwoSecondsRepeatsNothing(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(6, worker.Route{Concurrency: 32, Retry: quick, Handler: taking(byClock(15*time.Millisecond, 30*time.Millisecond))})
		events := traffic(t, byClock(100_000, 20_000), 20_000)
		g.Produce(events...)
		running := []*member{g.Start(), g.Start(), g.Start()}
		turns := time.NewTicker(2 * time.Second)
		defer turns.Stop()
		changes := 0
		for deadline := time.Now().Add(patience); g.Ledger.Totals().Finished < len(events)-doomed(events) && time.Now().Before(deadline); changes++ {
			<-turns.C
			if len(running) == 3 {
				running[0].Stop()
				running = running[1:]
			} else {
				running = append(running, g.Start())
			}
		}
		expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
		expectBetween(t, "stops and starts with records left", changes, byClock(6, 2), 100)
	})
}

func TestJoinAndLeaveDuringABackoffDelaysNoRetry(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		backoff := byClock(20*time.Second, 5*time.Second)
		g := c.Group(2, worker.Route{Retry: retrytopics.List(backoff).WithJitter(0)})
		for partition := range g.partitions {
			g.Expect(g.ProduceTo(g.Names.Source, partition, event("a", "fail ok"), event("a", "ok"))...)
		}
		stayer := g.Start()
		g.AwaitCalls(2)
		visitor := g.Start()
		g.AwaitSettled(stayer, visitor)
		visitor.Stop()
		g.AwaitFinished(4)
		for partition := range g.partitions {
			g.Expect(g.ProduceTo(g.Names.Source, partition, event("a", "fail ok"))...)
		}
		g.Finish()

		failed := make(map[int32]time.Time)
		for _, c := range g.Calls() {
			if c.Attempt == 1 {
				failed[c.Partition] = c.At
			} else {
				expectBetween(t, "wait for the retry", c.At.Sub(failed[c.Partition]), backoff, backoff+byClock(50*time.Millisecond, patience))
			}
		}
	})
}

func TestRebalancesEndWithFullBuffersAndASlowHandler(t *testing.T) {
	t.Parallel()
	for name, balancer := range balancers {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				const budget, call = 64 << 10, 500 * time.Millisecond
				g := c.Group(4, worker.Route{Concurrency: 4, Retry: quick, Handler: taking(call)})
				g.Config.Balancer, g.Config.SessionTimeout, g.Config.MaxBufferedBytes = balancer, shortSession, budget
				g.Produce(distinctKeys(3000, padded("ok", 1000))...)
				stayer := g.Start()
				settle := func(members ...*member) {
					began := time.Now()
					g.AwaitSettled(members...)
					if onFakeTime {
						expectBetween(t, "time for a rebalance", time.Since(began), 0, call+3*time.Second)
					}
					g.Await("the buffer to fill", func() bool { return stayer.Load().BufferedBytes >= budget/4 })
				}
				settle(stayer)
				for range byClock(25, 3) { // a join and a leave each
					visitor := g.Start()
					settle(stayer, visitor)
					visitor.Stop()
					settle(stayer)
				}
				stayer.Stop()

				g.Config.Routes[0].Handler = alwaysSucceed
				g.Start()
				g.Finish()
			})
		})
	}
}

func TestLongPauseCausesNoRebalance(t *testing.T) {
	t.Parallel()
	for name, balancer := range map[string]worker.Balancer{"cooperative": worker.BalanceCooperative, "server side": worker.BalanceServerSide} {
		t.Run(name, func(t *testing.T) {
			fakeTimeScenario(t, func(t *testing.T, c *cluster) {
				const pause = 5 * time.Minute
				stuck := newGate(t)
				// One route stands still in its calls, the other in a retry in place.
				g := c.Group(2,
					worker.Route{Timeout: time.Hour, Handler: stuck.Before(everyRecord)},
					worker.Route{Order: worker.OrderPartition, Retry: retrytopics.List(pause)},
				)
				g.Config.Balancer, g.Config.MaxBufferedBytes = balancer, 16<<10
				g.Config.SessionTimeout, g.Config.DrainTimeout = shortSession, time.Second
				first, second := g.Start(), g.Start()
				g.Await("both workers to own partitions", func() bool { return len(first.Partitions()) == 2 && len(second.Partitions()) == 2 })
				g.Produce(distinctKeys(200, padded("ok", 1000))...)
				for partition := range g.partitions {
					g.Expect(g.ProduceTo(g.Config.Routes[1].Topic, partition, event("a", "fail ok"), event("b", "ok"))...)
				}
				g.AwaitCalls(4)

				before := c.Fake.GroupInfo(g.Config.Group).Epoch
				time.Sleep(pause - time.Second)
				expectEqual(t, "calls during the pause", len(g.Calls()), 4)
				stuck.Open()
				g.AwaitNoLag()
				expectEqual(t, "the group's epoch", c.Fake.GroupInfo(g.Config.Group).Epoch, before)
				g.Finish()
			})
		})
	}
}

func TestRecordsOfARemovedTierStillRunInOrder(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		const removed = 2 * time.Second
		var books account
		g := c.Group(1, worker.Route{Handler: &books, Retry: retrytopics.List(removed).WithLimit(retrytopics.Forever)})
		g.Produce(event("a", "sick"), event("a", "ok"))
		old := g.Start()
		g.AwaitCommitted(2)
		old.Stop()

		books.Heal()
		g.Produce(event("a", "ok"))
		g.Config.Routes[0].Retry = quick
		g.Start()
		g.Await("the removed tier to be committed to its end", func() bool {
			return g.Committed(g.Names.Tier(removed)) == g.End(g.Names.Tier(removed))
		})
		g.Finish()
		expectOffsets(t, "successes", books.Successes("a"), 0, 1, 2)
	})
}

func TestRollingDeployAndRollbackOfAnotherScheduleKeepOrder(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		const ms = time.Millisecond
		before, after := retrytopics.List(100*ms, 1500*ms), retrytopics.List(400*ms, 1000*ms)
		g := c.Group(4, worker.Route{Concurrency: 8, Retry: before})
		// Either schedule may have set a wait, so the ledger gets the shorter of each.
		g.Ledger = promises.NewLedger(worker.Route{Topic: g.Names.Source, Retry: retrytopics.List(100*ms, 1000*ms)})
		stopTraffic := g.Stream(traffic(t, 20_000, 200))
		running := []*member{g.Start(), g.Start()}
		for _, schedule := range []retrytopics.Schedule{after, before, after, after} {
			g.AwaitSettled(running...)
			g.Await("keys to be waiting", func() bool { return running[0].Load().HeldRecords > 0 && running[1].Load().HeldRecords > 0 })
			running[0].Stop()
			g.Config.Routes[0].Retry = schedule
			running = append(running[1:], g.Start())
		}
		sent := stopTraffic()
		g.AwaitFinished(len(sent) - doomed(sent))
		g.Await("the removed tiers to drain", func() bool { return running[0].Load().WaitingKeys+running[1].Load().WaitingKeys == 0 })
		expectEqual(t, "dead letters", len(g.Finish()), doomed(sent))
	})
}
