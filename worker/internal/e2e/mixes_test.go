package e2e

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker"
)

// These scenarios are of features that could spoil each other.

func TestOutageLongerThanMaxAgeEnds(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		var down atomic.Bool
		g := c.Group(2, worker.Route{Concurrency: 16, MaxAge: time.Second, Handler: worker.HandlerFunc(func(context.Context, *worker.Record) error {
			if down.Load() {
				return worker.Unavailable(errDeclined)
			}
			return nil
		})})
		down.Store(true)
		g.Stream(distinctKeys(20_000, "ok"))
		w := g.Start()
		g.Await("records to be shed in the outage", func() bool { return w.Stats().Shed > 300 })
		down.Store(false)
		g.Await("calls to succeed again", func() bool { return w.Stats().Succeeded > 100 })
		expectBetween(t, "records shed", w.Stats().Shed, 300, 2000)
	})
}

// Batched makes the group's route handle batches.
func (g *group) Batched(handle func(records []*worker.Record) error) {
	r := &g.Config.Routes[0]
	r.Handler, r.Batch.Handler = nil, worker.BatchHandlerFunc(func(_ context.Context, records []*worker.Record) error { return handle(records) })
}

func TestErrorJoinedToBatchErrorsFailsEveryRecord(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick})
		g.Batched(func(records []*worker.Record) error {
			return errors.Join(make(worker.BatchErrors, len(records)), errDeclined)
		})
		g.Produce(distinctKeys(5, "ok")...)
		g.Start()
		expectEqual(t, "dead letters", len(g.Rest()), 5)
	})
}

func TestAtMostOnceBatchShowsNoRecordTwice(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		var seen atomic.Int64
		g := c.Group(1, worker.Route{AtMostOnce: true, SideTopics: worker.DeadLetterOnly})
		g.Batched(func(records []*worker.Record) error {
			seen.Add(int64(len(records)))
			return errDeclined
		})
		g.Produce(event("a", "ok"), event("a", "ok"), event("a", "ok"))
		w := g.Start()
		g.Await("the dead letters", func() bool { return w.Stats().DeadLettered == 3 })
		expectEqual(t, "records seen", seen.Load(), 3)
	})
}

func TestBadRecordInABatchCostsThoseBeforeItOneRetry(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		const bad = 8
		g := c.Group(1, worker.Route{Order: worker.OrderPartition, Retry: quick})
		g.Batched(func(records []*worker.Record) error {
			if slices.ContainsFunc(records, func(r *worker.Record) bool { return r.Offset == bad }) {
				return errDeclined
			}
			return nil
		})
		g.Produce(distinctKeys(10, "ok")...)
		w := g.Start()
		expectEqual(t, "dead letters", len(g.Rest()), 1)
		expectEqual(t, "retries", w.Stats().Retried, bad+3)
	})
}

func TestAtMostOnceGivesBackWhatAHungCallHeldUp(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		hung := newGate(t)
		g := c.Group(1, worker.Route{
			AtMostOnce: true, SideTopics: worker.DeadLetterOnly,
			Handler: hung.Before(func(r *worker.Record) bool { return r.Offset == 1 }),
		})
		g.Config.DrainTimeout = 100 * time.Millisecond
		g.Produce(distinctKeys(4, "ok")...)
		w := g.Start()
		g.AwaitCalls(2)
		w.Stop()
		g.Start()
		g.AwaitCalls(4)
		expectEqual(t, "calls", g.Story(), "0#1 1#1 2#1 3#1")
	})
}

func TestSlowCallAfterManyQuickOnesHoldsUpOnlyItsKey(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		const slow, others = 3000, 500
		stuck := newGate(t)
		g := c.Group(1, worker.Route{Concurrency: 8, Handler: stuck.Before(func(r *worker.Record) bool { return r.Offset == slow })})
		g.Produce(distinctKeys(slow, "ok")...)
		g.Produce(event("slow", "ok"), event("slow", "ok"))
		g.Produce(distinctKeys(others, "ok")...)
		g.Start()
		g.AwaitFinished(slow + others)
		stuck.Open()
		g.Finish()
	})
}

func TestPauseDoesNotSaveUpTheRateLimit(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		const limit = 5
		g := c.Group(30, worker.Route{RateLimit: worker.RateLimit{PerSecond: limit}})
		g.Produce(distinctKeys(150, "ok")...)
		w := g.Start()
		g.AwaitCalls(3)
		g.must("pause", w.Pause(g.Names.Source))
		time.Sleep(10 * time.Second)
		g.must("resume", w.Resume(g.Names.Source))
		g.Finish()
		expectBetween(t, "calls in the busiest second", busiestSecond(g.Calls()), limit, limit+1)
	})
}

// stamp is a hook of the kind that tracing libraries have.
type stamp struct{}

func (stamp) OnProduceRecordBuffered(r *kgo.Record) {
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: "stamp", Value: []byte("by a hook")})
}

func TestHookMayAddHeadersToCopies(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick})
		g.Config.ClientOptions = []kgo.Opt{kgo.WithHooks(stamp{})}
		g.Produce(distinctKeys(5, "fail")...)
		g.Start()
		for _, letter := range g.Finish() {
			expectEqual(t, "the hook's header", header(letter, "stamp"), "by a hook")
		}
	})
}
