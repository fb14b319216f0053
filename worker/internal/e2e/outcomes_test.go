package e2e

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func TestOutcomes(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	// Each plan runs at offset 0, with a record of the same key behind it.
	tests := []struct {
		name   string
		route  worker.Route
		plan   string
		story  string
		counts worker.Counts // less the record behind
		cause  retrytopics.Cause
		text   string // of the dead letter's error
	}{
		{name: "success", plan: "ok", story: "0#1 1#1", counts: worker.Counts{Succeeded: 1}},
		{name: "skip", plan: "skip", story: "0#1 1#1", counts: worker.Counts{Skipped: 1}},
		{
			name: "skip on a retry", route: worker.Route{Retry: quick}, plan: "fail skip",
			story: "0#1 0#2 1#1", counts: worker.Counts{Retried: 1, Skipped: 1, Held: 1},
		},
		{
			name: "default schedule", plan: "fail ok",
			story: "0#1 0#2 1#1", counts: worker.Counts{Retried: 1, Succeeded: 1, Held: 1},
		},
		{
			name: "permanent", plan: "permanent",
			story: "0#1 1#1", counts: worker.Counts{DeadLettered: 1},
			cause: retrytopics.CausePermanent, text: "card declined",
		},
		{
			name: "permanent on a retry", route: worker.Route{Retry: quick}, plan: "fail permanent",
			story: "0#1 0#2 1#1", counts: worker.Counts{Retried: 1, DeadLettered: 1, Held: 1},
			cause: retrytopics.CausePermanent, text: "card declined",
		},
		{
			name: "schedule used up", route: worker.Route{Retry: quick}, plan: "fail",
			story: "0#1 0#2 0#3 0#4 1#1", counts: worker.Counts{Retried: 3, DeadLettered: 1, Held: 1},
			cause: retrytopics.CauseError, text: "card declined",
		},
		{
			name: "no retries", route: worker.Route{Retry: retrytopics.List()}, plan: "fail",
			story: "0#1 1#1", counts: worker.Counts{DeadLettered: 1},
			cause: retrytopics.CauseError, text: "card declined",
		},
		{
			name: "panic", route: worker.Route{Retry: quick.WithLimit(1)}, plan: "panic",
			story: "0#1 0#2 1#1", counts: worker.Counts{Retried: 1, DeadLettered: 1, Held: 1},
			cause: retrytopics.CauseError, text: "out of cheese",
		},
		{
			name: "panic in the pool", route: worker.Route{Retry: quick, Concurrency: 1}, plan: "panic panic ok",
			story: "0#1 0#2 0#3 1#1", counts: worker.Counts{Retried: 2, Succeeded: 1, Held: 1},
		},
		{
			name: "timeout", route: worker.Route{Retry: quick.WithLimit(1), Timeout: 300 * ms}, plan: "hang",
			story: "0#1 0#2 1#1", counts: worker.Counts{Retried: 1, DeadLettered: 1, Held: 1},
			cause: retrytopics.CauseError, text: "deadline exceeded",
		},
		{
			name: "immediate tries hold nothing", route: worker.Route{Retry: retrytopics.List(time.Hour).WithImmediate(2)}, plan: "fail fail ok",
			story: "0#1 0#2 0#3 1#1", counts: worker.Counts{Retried: 2, Succeeded: 1},
		},
		{
			name: "immediate tries and then a tier", route: worker.Route{Retry: retrytopics.List(200 * ms).WithImmediate(2)}, plan: "fail",
			story: "0#1 0#2 0#3 0#4 1#1", counts: worker.Counts{Retried: 3, DeadLettered: 1, Held: 1},
			cause: retrytopics.CauseError, text: "card declined",
		},
		{
			name: "exponential", route: worker.Route{Retry: retrytopics.Exponential(50*ms, 300*ms, 5)}, plan: "fail",
			story: "0#1 0#2 0#3 0#4 0#5 0#6 1#1", counts: worker.Counts{Retried: 5, DeadLettered: 1, Held: 1},
			cause: retrytopics.CauseError, text: "card declined",
		},
		{
			name: "unlimited", route: worker.Route{Retry: retrytopics.List(20 * ms).WithLimit(retrytopics.Forever)},
			plan:  "fail fail fail fail fail fail fail fail ok",
			story: "0#1 0#2 0#3 0#4 0#5 0#6 0#7 0#8 0#9 1#1", counts: worker.Counts{Retried: 8, Succeeded: 1, Held: 1},
		},
		{
			name: "RetryAfter longer than every tier", route: worker.Route{Retry: quick}, plan: "after=3s ok",
			story: "0#1 0#2 1#1", counts: worker.Counts{Retried: 1, Succeeded: 1, Held: 1},
		},
		{
			name: "RetryAfter shorter than the schedule", route: worker.Route{Retry: retrytopics.List(time.Second)}, plan: "after=1ms",
			story: "0#1 0#2 1#1", counts: worker.Counts{Retried: 1, DeadLettered: 1, Held: 1},
			cause: retrytopics.CauseError, text: "card declined",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(1, test.route)
				g.Produce(event("a", test.plan), event("a", "ok"))
				w := g.Start()
				letters := g.Finish()

				test.counts.Succeeded++
				expectEqual(t, "calls", g.Story(), test.story)
				expectEqual(t, "counts", w.Stats().Counts, test.counts)
				expectEqual(t, "dead letters", len(letters), int(test.counts.DeadLettered))
				for _, letter := range letters {
					expectEqual(t, "cause", header(letter, "keyrail-cause"), string(test.cause))
					expectEqual(t, "attempts", header(letter, "keyrail-attempt"), strconv.Itoa(len(g.Calls())-1))
					expectMentions(t, "the error header", header(letter, "keyrail-error"), test.text)
				}
			})
		})
	}
}

func TestLongRetryAfterDoesNotBlockItsTier(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: retrytopics.List(300 * time.Millisecond)})
		g.Produce(event("patient", "after=1h ok"), event("a", "fail ok"))
		g.Start()
		g.AwaitFinished(1)
		g.Produce(event("b", "fail ok"))
		g.AwaitFinished(2)
		expectEqual(t, "calls", g.Story(), "0#1 1#1 1#2 2#1 2#2")
	})
}

func TestCallThatOverrunsItsTimeoutKeepsItsKeyWaiting(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		overrun := newGate(t)
		expired := make(chan error, 1)
		g := c.Group(1, worker.Route{
			Concurrency: 4,
			Timeout:     200 * time.Millisecond,
			Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
				if r.Offset == 0 {
					<-ctx.Done()
					expired <- ctx.Err()
					<-overrun.opened
				}
				return nil
			}),
		})
		g.Produce(event("a", "ok"), event("a", "ok"))
		g.Start()
		g.Await("the timeout", func() bool { return len(expired) > 0 })
		if err := <-expired; !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the call's context ended with %v", err)
		}
		g.Produce(event("b", "ok"))
		g.AwaitFinished(1)
		overrun.Open()
		g.Finish()
		expectEqual(t, "calls", g.Story(), "0#1 2#1 1#1")
	})
}
