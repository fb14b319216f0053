package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

var errRefused = errors.New("connection refused")

func (m *member) route() worker.RouteStats { return m.Stats().Routes[0] }

func TestOutageOfTwentySchedulesOnlyProbesAndDeadLettersNothing(t *testing.T) {
	t.Parallel()
	const tripKeys = 100
	tests := []struct {
		name     string
		err      error
		keys     int
		mostTrip int // calls before the guard trips, less those that were running
	}{
		{"errors", errRefused, 500, 4 * tripKeys},
		{"Unavailable", worker.Unavailable(errRefused), 500, 1},
		{"Unavailable with few keys", worker.Unavailable(errRefused), 5, 1},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
				const ms = time.Millisecond
				delays := byClock([]time.Duration{time.Second, 4 * time.Second, 10 * time.Second}, []time.Duration{50 * ms, 50 * ms, 100 * ms})
				outage := 20 * (delays[0] + delays[1] + delays[2])
				var up atomic.Bool
				g := c.Group(2, worker.Route{
					Concurrency: concurrency,
					Retry:       retrytopics.List(delays...),
					Handler: worker.HandlerFunc(func(context.Context, *worker.Record) error {
						if up.Load() {
							return nil
						}
						return test.err
					}),
				})
				g.Ledger.Outage()
				gather := g.Metered()
				events := make([]*kgo.Record, 2000)
				for i := range events {
					events[i] = event("key-"+strconv.Itoa(i%test.keys), "ok")
				}
				g.Produce(events...)
				w := g.Start()
				g.Await("the guard to trip", func() bool { return w.route().Outage && w.Load().Running == 0 })
				began, calls := time.Now(), len(g.Calls())
				expectBetween(t, "calls until the guard tripped", calls, 1, test.mostTrip+max(concurrency, 2)+byClock(2, 100))

				time.Sleep(outage)
				g.AwaitCalls(calls + 2)
				probes, seconds := len(g.Calls())-calls, int(time.Since(began)/time.Second)
				expectBetween(t, "probes", probes, byClock(seconds*3/4, 2), seconds+2)
				expectEqual(t, "the metric", sumOf(gather(), "keyrail_outage "), 1)
				expectEqual(t, "outages", sumOf(gather(), "keyrail_outages_total"), 1)
				g.AwaitLogged("DisableOutageGuard")

				up.Store(true)
				expectEqual(t, "dead letters", len(g.Finish()), 0)
				expectEqual(t, "Stats.Outage", w.route().Outage, false)
				for _, c := range g.Calls()[calls:] {
					expectBetween(t, fmt.Sprint("attempt of offset ", c.Offset), c.Attempt, 1, byClock(2, 4))
				}
			})
		})
	}
}

func TestOutageWithoutTheGuardSpendsAttempts(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{
			Retry:              quick,
			DisableOutageGuard: true,
			Handler:            worker.HandlerFunc(func(context.Context, *worker.Record) error { return worker.Unavailable(errRefused) }),
		})
		g.Produce(distinctKeys(150, "ok")...)
		g.Start()
		expectEqual(t, "dead letters", len(g.Finish()), 150)
		expectEqual(t, "calls", len(g.Calls()), 4*150)
	})
}

func TestRecordThatIsAlwaysUnavailableAmongHealthyOnesIsDeadLettered(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(1, worker.Route{
			Concurrency: concurrency,
			Retry:       quick,
			Handler: worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
				if string(r.Value) == "cursed" {
					return worker.Unavailable(errRefused)
				}
				return nil
			}),
		})
		g.Produce(event("a", "cursed"), event("a", "ok"))
		stopTraffic := g.Stream(distinctKeys(20_000, "ok"))
		w := g.Start()
		g.Await("the dead letter", func() bool { return w.Stats().DeadLettered > 0 })
		stopTraffic()

		letter := only(t, "dead letters", g.Finish())
		expectEqual(t, "origin", header(letter, "keyrail-origin"), g.Names.Source+"/0/0")
		expectEqual(t, "cause", header(letter, "keyrail-cause"), string(retrytopics.CauseUnavailable))
		expectEqual(t, "attempts", header(letter, "keyrail-attempt"), "4")
	})
}

func TestPermanentErrorsNeverTripTheGuard(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick})
		g.Produce(distinctKeys(1000, "permanent")...)
		g.Start()
		// At the rate of probes, these would outlast the harness's patience.
		expectEqual(t, "dead letters", len(g.Finish()), 1000)
	})
}
