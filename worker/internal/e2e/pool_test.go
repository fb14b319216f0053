package e2e

import (
	"bytes"
	"context"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker"
)

func TestUrgentRecordsWaitFarLessThanInTheBacklog(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		// meanWait sends urgent records to the last route while the first has a backlog.
		meanWait := func(priorities ...int) (mean time.Duration) {
			var routes []worker.Route
			for _, p := range priorities {
				routes = append(routes, worker.Route{Priority: p, Handler: taking(20 * time.Millisecond)})
			}
			g := c.Group(2, routes...)
			g.Config.SharedConcurrency = 4
			g.Produce(distinctKeys(600, "ok")...)
			g.Start().AwaitWorking()
			urgent := boundFor(routes[len(routes)-1], distinctKeys(20, "ok|urgent"))
			for _, e := range urgent {
				g.Produce(e)
				time.Sleep(33 * time.Millisecond)
			}
			g.Finish()
			for _, c := range g.Calls() {
				if string(c.Value) == "ok|urgent" {
					mean += c.At.Sub(c.Timestamp) / time.Duration(len(urgent))
				}
			}
			return mean
		}
		without, with := meanWait(0), meanWait(0, 9)
		t.Logf("mean wait of an urgent record: %v without priority, %v with", without, with)
		expectBetween(t, "mean wait with priority", with, 0, without/20)
	})
}

func TestPriorityFavoursTheHighestAndStarvesNone(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		var running crowd
		slow := running.Around(taking(10 * time.Millisecond))
		g := c.Group(1, worker.Route{Handler: slow}, worker.Route{Priority: 5, Handler: slow}, worker.Route{Priority: 9, Handler: slow})
		g.Config.SharedConcurrency = 4
		for _, r := range g.Config.Routes {
			g.Produce(boundFor(r, distinctKeys(500, "ok"))...)
		}
		w := g.Start()
		g.AwaitCalls(500)
		expectEqual(t, "most calls at once", running.Peak(), 4)
		g.must("set the concurrency", w.SetConcurrency(g.Names.Source, 9))
		g.Finish()
		expectEqual(t, "most calls at once, after one route has widened the pool for all", running.Peak(), 9)

		calls := map[string]int{}
		for _, c := range g.Calls()[50:450] { // while all three have a backlog
			calls[c.Topic]++
		}
		routes := g.Config.Routes
		expectBetween(t, "calls of the lowest, of 400", calls[routes[0].Topic], 8, 30)
		expectBetween(t, "calls of the middle, of 400", calls[routes[1].Topic], 8, 30)
	})
}

func TestStuckRouteDoesNotSlowAnother(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		email := worker.Route{Concurrency: 3, Handler: taking(20 * time.Millisecond)}
		stuck := newGate(t)
		sms := worker.Route{Concurrency: 2, Handler: stuck.Before(everyRecord)}
		rate := func(g *group) float64 {
			g.Produce(distinctKeys(300, "ok")...)
			g.Start()
			g.AwaitFinished(300)
			return perSecond(g.CallsOf(g.Config.Routes[0]))
		}
		alone := rate(c.Group(2, email))

		beside := c.Group(2, email, sms)
		beside.Config.MaxBufferedBytes = 256 << 10
		beside.Produce(boundFor(beside.Config.Routes[1], distinctKeys(500, padded("ok", 1000)))...)
		expectBetween(t, "email's rate beside a stuck route", rate(beside), alone*0.95, alone*1.05)

		emails, texts := c.Group(2, email), c.Group(2, sms)
		texts.Config.Routes[0].Topic = emails.Names.Source
		texts.AwaitSettled(texts.Start())
		expectBetween(t, "email's rate beside a stuck group on its topic", rate(emails), alone*0.95, alone*1.05)
		expectEqual(t, "stuck calls", beside.Ledger.Totals().Running+texts.Ledger.Totals().Running, 4)
	})
}

// poolGoroutines counts those of the caller's bubble of fake time.
func poolGoroutines() (n int) {
	buf := make([]byte, 64<<20)
	stacks := bytes.Split(buf[:runtime.Stack(buf, true)], []byte("\n\n"))
	bubble := regexp.MustCompile(`synctest bubble \d+\]`).Find(stacks[0])
	for _, stack := range stacks {
		if bytes.Contains(stack, bubble) && bytes.Contains(stack, []byte("created by github.com/keyrail/keyrail/worker.(*pool)")) {
			n++
		}
	}
	return n
}

func TestGoroutinesGrowWithTheBacklogAndGoWhenIdle(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		stuck := newGate(t)
		g := c.Group(2, worker.Route{Concurrency: 50, Handler: stuck.Before(everyRecord)})
		g.Start()
		expectAtRest := func(want int) {
			t.Helper()
			time.Sleep(time.Second) // fake time passes only once all have done what they can
			expectEqual(t, "the pool's goroutines", poolGoroutines(), want)
		}
		events := distinctKeys(200, "ok")
		g.Produce(events[:5]...)
		g.AwaitCalls(5)
		expectAtRest(5)
		g.Produce(events[5:]...)
		expectAtRest(50)
		stuck.Open()
		expectAtRest(0)
		g.Finish()
	})
}

func TestConcurrencyChangesOnALiveWorker(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		var running crowd
		g := c.Group(2, worker.Route{Retry: quick, Handler: running.Around(taking(20 * time.Millisecond))})
		events := traffic(t, 2000, 400)
		g.Produce(events...)
		w := g.Start()
		w.AwaitWorking()
		for _, step := range [][2]int{{0, 2}, {16, 16}, {3, 3}, {0, 2}, {1, 1}, {8, 8}, {0, 2}, {24, 24}} {
			g.must("set the concurrency", w.SetConcurrency(g.Names.Source, step[0]))
			time.Sleep(50 * time.Millisecond) // running calls are left to finish
			running.Peak()
			time.Sleep(200 * time.Millisecond)
			expectEqual(t, "most calls at once", running.Peak(), step[1])
		}
		expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
	})
}

func TestPromisesHoldWhileConcurrencyFlaps(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]worker.Route{
		"key order":       {},
		"in place":        {SideTopics: worker.DeadLetterOnly},
		"partition order": {Order: worker.OrderPartition},
	} {
		t.Run(name, func(t *testing.T) {
			fakeTimeScenario(t, func(t *testing.T, c *cluster) {
				route.Retry, route.Handler = quick, taking(7*time.Millisecond)
				g := c.Group(2, route)
				events := traffic(t, 600, 12)
				g.Produce(events...)
				w := g.Start()
				w.AwaitWorking()
				for i := 0; g.Ledger.Totals().Finished < len(events)-doomed(events) && i < 10_000; i++ {
					g.must("set the concurrency", w.SetConcurrency(g.Names.Source, []int{8, 0, 1, 0, 3}[i%5]))
					time.Sleep(time.Duration(i%11) * 2 * time.Millisecond)
				}
				expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
			})
		})
	}
}

func TestPauseStartsNoCallAndCommitsOn(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		paused := newGate(t)
		g := c.Group(1, worker.Route{Concurrency: concurrency, Handler: paused.Before(everyRecord)})
		g.Produce(event("a", "ok"), event("a", "ok"))
		w := g.Start()
		g.AwaitCalls(1)
		g.must("pause", w.Pause(g.Names.Source))
		paused.Open()
		g.AwaitCommitted(1)
		expectEqual(t, "calls while paused", g.Story(), "0#1")
		expectEqual(t, "Paused", w.Stats().Routes[0].Paused, true)

		g.must("resume", w.Resume(g.Names.Source))
		g.Finish()
	})
}

// needing returns a handler that fails if its context has less than d left.
func needing(d time.Duration) worker.HandlerFunc {
	return func(ctx context.Context, r *worker.Record) error {
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < d {
			return worker.Permanent(context.DeadlineExceeded)
		}
		return obey(ctx, r)
	}
}

func expectRate(t *testing.T, calls []call, limit float64) {
	t.Helper()
	expectBetween(t, "calls a second", perSecond(calls), limit*0.97, limit*1.03)
	expectBetween(t, "calls in the busiest second", float64(busiestSecond(calls)), 1, limit*1.03+2)
}

func TestRateLimit(t *testing.T) {
	t.Parallel()
	limit := worker.RateLimit{PerSecond: 20}
	mixed := func(plans ...string) []*kgo.Record {
		events := distinctKeys(80*len(plans), "")
		for i, e := range events {
			e.Value = []byte(plans[i%len(plans)])
		}
		return events
	}
	wanted := func(r *worker.Record) bool { return string(r.Value) == "ok" }
	for name, c := range map[string]struct {
		route  worker.Route
		events []*kgo.Record
	}{
		"inline":                    {worker.Route{}, mixed("ok")},
		"pooled":                    {worker.Route{Concurrency: 16, Handler: taking(300 * time.Millisecond)}, mixed("ok")},
		"retries draw on it":        {worker.Route{Concurrency: 4}, mixed("fail fail ok", "ok")},
		"its wait is not timed":     {worker.Route{Timeout: 40 * time.Millisecond, Handler: needing(40 * time.Millisecond)}, mixed("ok")},
		"filtered are free, inline": {worker.Route{Filter: wanted}, mixed("ok", "other", "other")},
		"filtered are free, pooled": {worker.Route{Concurrency: 4, Filter: func(r *worker.Record) bool {
			runtime.Gosched() // another goroutine asks for a turn meanwhile
			return wanted(r)
		}}, mixed("ok", "other", "other")},
	} {
		t.Run(name, func(t *testing.T) {
			fakeTimeScenario(t, func(t *testing.T, cluster *cluster) {
				c.route.RateLimit, c.route.Retry = limit, quick
				g := cluster.Group(3, c.route)
				g.Produce(c.events...)
				g.Start()
				g.AwaitFinished(80)
				expectEqual(t, "dead letters", len(g.Rest()), 0)
				expectRate(t, g.Calls()[:len(g.Calls())-10], limit.PerSecond) // the last retries wait for their delay
			})
		})
	}
}

func TestRateLimitPerWorkerOrForTheWholeGroup(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		for wholeGroup, want := range map[bool]float64{false: 60, true: 30} {
			g := c.Group(3, worker.Route{RateLimit: worker.RateLimit{PerSecond: 30, WholeGroup: wholeGroup}})
			staying, leaving := g.Start(), g.Start()
			g.AwaitSettled(staying, leaving)
			g.Produce(distinctKeys(600, "ok")...)
			g.AwaitCalls(240)
			expectRate(t, g.Calls()[:240], want)

			leaving.Stop()
			g.AwaitSettled(staying)
			alone := len(g.Calls()) + 5
			g.AwaitFinished(600)
			g.Finish()
			expectRate(t, g.Calls()[alone:], 30)
		}
	})
}

func TestRetryIsNotStarvedByARateLimitedBacklog(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		// The handler is slower than the limit, so no call ever waits for a turn.
		g := c.Group(1, worker.Route{Retry: quick, RateLimit: worker.RateLimit{PerSecond: 1000}, Handler: taking(20 * time.Millisecond)})
		events := distinctKeys(400, "ok")
		for i := range 8 {
			events[i*21].Value = []byte("fail ok")
		}
		g.Produce(events...)
		g.Start()
		g.Finish()
		calls := g.Calls()
		for _, retry := range calls {
			if retry.Attempt == 2 {
				failed := calls[slices.IndexFunc(calls, func(c call) bool { return c.Offset == retry.Offset })]
				expectBetween(t, "the wait for a retry after 50 ms", retry.At.Sub(failed.At), 0, 250*time.Millisecond)
			}
		}
	})
}
