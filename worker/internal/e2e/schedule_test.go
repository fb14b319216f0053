package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// expectPunctual checks that no call was early and, on fake time, that none was
// 250 ms late.
func expectPunctual(t *testing.T, calls []call, due func(call) time.Time) {
	t.Helper()
	for _, c := range calls {
		what := fmt.Sprintf("lateness of %d/%d", c.Partition, c.Offset)
		expectBetween(t, what, c.At.Sub(due(c)), 0, byClock(250*time.Millisecond, 10*patience))
		expectBetween(t, what+" by Record.Due", c.Due.Sub(due(c)), 0, time.Millisecond)
	}
}

func byHeader(c call) time.Time {
	value, _ := c.Header(retrytopics.DeliverAt)
	ms, _ := strconv.ParseInt(string(value), 10, 64) // a zero fails the test
	return time.UnixMilli(ms)
}

func TestDelayReadsTheSourceLateAndCopiesNothing(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		delay := byClock(time.Minute, 2*time.Second)
		g := c.Group(2, worker.Route{Delay: delay, Concurrency: concurrency, Retry: quick})
		first := g.Start()
		g.AwaitSettled(first)
		stopTraffic := g.Stream(distinctKeys(200, "ok"))
		g.Await("the traffic", func() bool { return g.Ledger.Totals().Produced == 200 })
		stopTraffic()
		first.Stop()

		g.Start()
		g.AwaitFinished(200)
		g.Finish()
		expectPunctual(t, g.Calls(), func(c call) time.Time { return c.Timestamp.Add(delay) })
		for _, side := range g.Topics(g.Config.Group).Names() {
			expectEqual(t, "records in "+side, len(g.Read(side)), 0)
		}
	})
}

func TestDelayIsNotLengthenedByAStampFromTheFuture(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Delay: 10 * time.Second})
		g.AwaitSettled(g.Start())
		began, skewed := time.Now(), event("a", "ok")
		skewed.Timestamp = began.Add(30 * time.Minute)
		g.Produce(skewed, event("b", "ok"))
		g.Finish()
		for _, c := range g.Calls() {
			expectBetween(t, "wait", c.At.Sub(began), 10*time.Second, 10250*time.Millisecond)
		}
	})
}

func TestDueTimesSurviveARestart(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Scheduled: true, Concurrency: 4, Retry: quick})
		first := g.Start()
		g.AwaitSettled(first)
		events := distinctKeys(60, "ok")
		for i, e := range events { // in no order of time
			dueAt(e, time.Now().Add(3*time.Second+time.Duration(i*37%60)*byClock(1013*time.Millisecond, 30*time.Millisecond)))
		}
		g.Produce(events...)
		g.AwaitCommitted(60)
		first.Stop()
		expectEqual(t, "records scheduled", first.Stats().Scheduled, 60)

		second := g.Start()
		g.AwaitFinished(20)
		second.Stop()
		g.Start()
		g.AwaitFinished(60)
		g.Finish()
		expectPunctual(t, g.Calls(), byHeader)
	})
}

func TestDueTimesSurviveACrash(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(2, worker.Route{Scheduled: true, Retry: quick})
		g.Config.SessionTimeout = shortSession
		events := traffic(t, 300, 1)
		for i, e := range events {
			e.Key = []byte(strconv.Itoa(i))
			dueAt(e, time.Now().Add(5*time.Second+time.Duration(i)*150*time.Millisecond))
		}
		g.Produce(events...)
		victim := g.Start()
		g.AwaitFinished(50)
		g.Ledger.Fault()
		victim.Cut()

		g.Start()
		g.AwaitFinished(len(events) - doomed(events))
		expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
		for _, c := range g.Calls() {
			expectBetween(t, "lateness", c.At.Sub(byHeader(c)), 0, patience)
			expectEqual(t, "Record.Due", c.Due, byHeader(c))
		}
	})
}

func TestCrowdOfTimersIsPunctualWithinASmallBudget(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		const budget = 256 << 10
		g := c.Group(1, worker.Route{Scheduled: true, Concurrency: 8})
		g.Config.MaxBufferedBytes = budget
		w := g.Start()
		g.AwaitSettled(w)
		events := distinctKeys(600, "ok")
		for i, e := range events {
			dueAt(e, time.Now().Add(2*time.Second+time.Duration(i*277%600)*60*time.Millisecond))
		}
		g.Produce(events...)
		g.AwaitFinished(len(events))
		g.Finish()
		expectPunctual(t, g.Calls(), byHeader)
		expectBetween(t, "buffered bytes", w.Peak().BufferedBytes, 1, budget)
	})
}

// A tally is a client hook that counts what a worker receives.
type tally struct{ bytes atomic.Int64 }

func (t *tally) OnBrokerRead(_ kgo.BrokerMetadata, _ int16, n int, _, _ time.Duration, _ error) {
	t.bytes.Add(int64(n))
}

func TestHalfHourTimerCostsAtMostSixCopies(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Scheduled: true})
		g.Config.CheckpointInterval = 20 * time.Second
		due := time.Now().Add(30 * time.Minute)
		g.Produce(dueAt(event("a", "ok"), due))
		time.Sleep(10 * time.Millisecond) // just short of a round wait is the worst case
		g.Start()
		time.Sleep(time.Until(due))
		g.Finish()
		expectPunctual(t, []call{only(t, "calls", g.Calls())}, byHeader)

		// Purging leaves the offsets: two for each copy, with its transaction's marker.
		var offsets int64
		for _, side := range g.Topics(g.Config.Group).Names() {
			offsets += g.End(side)
		}
		expectBetween(t, "copies", offsets/2, 1, 6)
	})
}

func TestPendingTimersRaiseNeitherMemoryNorRecovery(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Scheduled: true})
		g.Config.MaxBufferedBytes = 256 << 10
		restartWith := func(more int) (read int64) {
			events := distinctKeys(more, "")
			for _, e := range events {
				e.Value = make([]byte, 500)
				_, _ = rand.Read(e.Value) // it never fails
				dueAt(e, time.Now().Add(3*time.Hour))
			}
			g.Produce(events...)
			w := g.Start()
			g.AwaitCommitted(g.End(g.Names.Source))
			expectBetween(t, "buffered bytes while scheduling", w.Peak().BufferedBytes, 0, g.Config.MaxBufferedBytes)
			w.Stop()

			received := new(tally)
			g.Config.ClientOptions = []kgo.Opt{kgo.WithHooks(received)}
			g.Produce(event("key-0", "ok"))
			w = g.Start()
			g.AwaitCommitted(g.End(g.Names.Source))
			time.Sleep(5 * time.Second) // for any reading that goes on behind the calls
			expectEqual(t, "load with timers pending", w.Load(), load{})
			w.Stop()
			return received.bytes.Load()
		}
		few, many := restartWith(500), restartWith(4500)
		expectBetween(t, "bytes read by a restart with ten times the timers", many, 1, few*3/2)
		expectEqual(t, "calls, of which none is a timer's", g.Story(), "500#1 5001#1")
	})
}

func TestCancelTimerCannotOvertakeAnUnreadPayment(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(1, worker.Route{Scheduled: true, Concurrency: concurrency, Retry: quick, Handler: taking(time.Millisecond)})
		first := g.Start()
		g.AwaitSettled(first)
		g.must("pause", first.Pause(g.Names.Source))
		due := time.Now().Add(time.Second)
		g.Produce(dueAt(event("order", "ok|cancel"), due))
		g.Await("the timer to be set", func() bool { return first.Stats().Scheduled == 1 })
		first.Stop()

		// The payment lies behind a backlog, and then has to be retried.
		g.Produce(distinctKeys(300, "ok")...)
		g.Produce(event("order", "fail ok|pay"))
		time.Sleep(time.Until(due))
		g.Start()
		g.Rest()
		var story []string
		for _, c := range g.Calls() {
			if string(c.Key) == "order" {
				story = append(story, string(c.Value))
			}
		}
		expectEqual(t, "the order's calls", fmt.Sprint(story), "[fail ok|pay fail ok|pay ok|cancel]")
	})
}

func TestScheduledRecordDoesNotHoldUpItsKey(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Scheduled: true, Retry: retrytopics.List(10 * time.Second)})
		began := time.Now()
		g.Produce(deliverAt(event("a", "fail ok"), began.Add(20*time.Second).Format(time.RFC3339)), event("a", "ok"))
		g.Produce(dueAt(event("a", "ok"), began.Add(-time.Hour)))
		g.Start()
		g.AwaitCalls(3)
		g.Produce(event("a", "ok"))
		g.Rest()
		expectEqual(t, "calls, in which the due record takes its place like any other", g.Story(), "1#1 2#1 0#1 0#2 3#1")
		expectBetween(t, "its wait", g.Calls()[2].At.Sub(began), 19*time.Second, 20250*time.Millisecond)
	})
}

func TestUnusableDueTimeIsDeadLetteredWithTheReason(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Scheduled: true})
		cases := [][2]string{
			{"tomorrow", "malformed"},
			{"", "malformed"},
			{"2027-01-02T15:04:05", "with a zone"},
			{"1798884000", "multiply it by 1000"},
			{"9223372036854775807", "Horizon"},
			{time.Now().Add(31 * 24 * time.Hour).Format(time.RFC3339), "more than 720h"},
		}
		for _, bad := range cases {
			g.Produce(deliverAt(event("a", "ok"), bad[0]))
		}
		g.Produce(event("a", "ok"))
		w := g.Start()
		letters := g.Rest()
		expectEqual(t, "calls", g.Story(), "6#1")
		expectEqual(t, "counts", w.Stats().Counts, worker.Counts{Succeeded: 1, DeadLettered: int64(len(cases))})
		expectEqual(t, "dead letters", len(letters), len(cases))
		for i, letter := range letters {
			expectMentions(t, "the reason", header(letter, "keyrail-error"), retrytopics.DeliverAt, cases[i][1])
		}
	})
}

func TestDueTimeIsIgnoredWithoutOptIn(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{}, worker.Route{AllowDefer: true})
		for _, r := range g.Config.Routes {
			g.Produce(boundFor(r, []*kgo.Record{
				dueAt(event("a", "ok"), time.Now().Add(time.Hour)), deliverAt(event("a", "ok"), "tomorrow"),
			})...)
		}
		g.Start()
		expectEqual(t, "dead letters", len(g.Finish()), 0)
		expectEqual(t, "calls with a due time", slices.ContainsFunc(g.Calls(), func(c call) bool { return !c.Due.IsZero() }), false)
		expectEqual(t, "timer topics of the plain route", len(g.Topics(g.Config.Group+"."+g.Names.Source+".timer")), 0)
	})
}

func TestDeferSpendsNoAttemptAndLetsTheKeyGoOn(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		wait := byClock(20*time.Second, 300*time.Millisecond)
		var calls atomic.Int64
		g := c.Group(1, worker.Route{
			AllowDefer: true, Retry: retrytopics.List(50 * time.Millisecond),
			Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
				if r.Offset == 0 && r.Attempt == 2 && calls.Add(1) <= 3 {
					return fmt.Errorf("not yet: %w", worker.Defer(time.Now().Add(wait)))
				}
				return obey(ctx, r)
			}),
		})
		g.Produce(event("a", "fail"), event("a", "ok"))
		first := g.Start()
		g.AwaitFinished(1)
		first.Stop()
		second := g.Start()
		g.AwaitCalls(6)
		letter := only(t, "dead letters", g.Rest())

		if onFakeTime { // in real time the held record may be read back after the due time
			expectEqual(t, "calls", g.Story(), "0#1 0#2 1#1 0#2 0#2 0#2")
		}
		deferred := slices.DeleteFunc(slices.Clone(g.Calls()), func(c call) bool { return c.Attempt != 2 })
		expectEqual(t, "calls as attempt 2", len(deferred), 4)
		for i, c := range deferred[1:] {
			expectBetween(t, "wait", c.At.Sub(deferred[i].At), wait, byClock(wait+250*time.Millisecond, patience))
		}
		expectEqual(t, "attempts spent", header(letter, "keyrail-attempt"), "2")
		expectEqual(t, "deferrals counted", first.Stats().Scheduled+second.Stats().Scheduled, 3)
	})
}

func TestDeferThatTheRouteCannotHonourIsAFailure(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		tomorrow := worker.HandlerFunc(func(context.Context, *worker.Record) error { return worker.Defer(time.Now().Add(24 * time.Hour)) })
		g := c.Group(1, worker.Route{Handler: tomorrow, Retry: quick}, worker.Route{Handler: tomorrow, AllowDefer: true, Horizon: time.Hour})
		for _, r := range g.Config.Routes {
			g.Produce(boundFor(r, distinctKeys(1, "ok"))...)
		}
		g.Start()
		g.Rest()
		for i, cure := range []string{"set AllowDefer", "raise the route's Horizon"} {
			letter := only(t, "dead letters", g.Read(g.namesOf(g.Config.Routes[i]).DLQ()))
			expectMentions(t, "the reason", header(letter, "keyrail-error"), cure)
		}
	})
}

func TestRouteThatStopsReadingItsPendingTimersHalts(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Scheduled: true})
		g.Produce(dueAt(event("a", "ok"), time.Now().Add(time.Minute)))
		w := g.Start()
		g.AwaitCommitted(1)
		w.Stop()

		g.Config.Routes[0].Scheduled = false
		w = g.Start()
		expectMentions(t, "the halt", w.AwaitHalted(), "timer topics", "AllowDefer")
		w.Stop()

		g.Config.Routes[0].AllowDefer = true
		g.Start().AwaitWorking()
		g.Finish()
		expectPunctual(t, g.Calls(), byHeader)
	})
}

func TestTimerWaitsForAPaymentInAnOpenTransaction(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Scheduled: true})
		g.Produce(dueAt(event("order", "ok"), time.Now().Add(5*time.Second)))
		shop := c.NewClient(kgo.TransactionalID(unique("shop")), kgo.DefaultProduceTopic(g.Names.Source))
		g.must("begin", shop.BeginTransaction())
		g.must("produce", shop.ProduceSync(g.Context(), event("order", "ok")).FirstErr())
		g.Start()
		time.Sleep(10 * time.Second)
		g.must("commit", shop.EndTransaction(g.Context(), kgo.TryCommit))
		g.Rest()
		expectEqual(t, "calls", g.Story(), "1#1 0#1")
	})
}

// Scheduled records leave their key's order, so the ledger checks that order
// only among the others.
func TestScheduledRecordsShareBusyKeysThroughFailuresAndRestarts(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]worker.Route{
		"inline":  {},
		"pooled":  {Concurrency: 8},
		"batches": {Concurrency: 4, Batch: worker.Batch{Size: 8}},
	} {
		t.Run(name, func(t *testing.T) {
			fakeTimeScenario(t, func(t *testing.T, c *cluster) {
				var g *group
				var unscheduled *promises.Ledger
				route.Scheduled, route.Retry = true, quick
				route.Handler = worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
					if r.Due.IsZero() {
						return unscheduled.Watch(taking(time.Millisecond)).Handle(ctx, r)
					}
					return taking(time.Millisecond)(ctx, r)
				})
				if route.Batch.Size > 0 {
					g, _ = c.BatchGroup(2, time.Millisecond, route)
				} else {
					g = c.Group(2, route)
				}
				unscheduled = promises.NewLedger(g.Config.Routes...)
				events := traffic(t, 600, 6)
				for i := 0; i < len(events); i += 3 {
					dueAt(events[i], time.Now().Add(time.Second+time.Duration(i)*4*time.Millisecond))
				}
				stopTraffic := g.Stream(events)
				for _, finished := range []int{150, 400} {
					w := g.Start()
					g.AwaitFinished(finished)
					w.Stop()
				}
				g.Start()
				g.AwaitFinished(len(events) - doomed(events))
				g.Await("the traffic", func() bool { return g.Ledger.Totals().Produced == len(events) })
				stopTraffic()

				for _, e := range events {
					if len(e.Headers) == 0 {
						unscheduled.Produced(promises.Position{Topic: e.Topic, Partition: e.Partition, Offset: e.Offset}, e.Key)
					}
				}
				for _, letter := range g.Rest() {
					at, err := promises.Origin(letter)
					g.must("read a dead letter", err)
					g.Ledger.DeadLettered(at)
					unscheduled.DeadLettered(at)
				}
				g.must("check all records", g.Ledger.Check(promises.NothingLost, promises.NoOverlap, promises.NoRepeats, promises.DeadLettersOnce))
				g.must("check the unscheduled", unscheduled.Check(promises.KeyOrder))
				for _, c := range g.Calls() {
					if len(c.Headers) > 0 {
						expectBetween(t, "lateness", c.At.Sub(byHeader(c)), 0, patience)
					}
				}
			})
		})
	}
}
