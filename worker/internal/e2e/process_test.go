package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func TestKillWithKeysInEveryTier(t *testing.T) {
	t.Parallel()
	// Until the kill, the call that a pinned key makes from its tier hangs, so
	// that no tier can be empty at that moment.
	var pinned atomic.Int32
	var killed atomic.Bool
	pins := map[string]int{"pin-1": 2, "pin-2": 3, "pin-3": 4}
	g := realTimeCluster(t).Group(3, worker.Route{
		Retry: quick,
		Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
			if pins[string(r.Key)] != r.Attempt || killed.Load() {
				return obey(ctx, r)
			}
			pinned.Add(1)
			<-ctx.Done()
			return ctx.Err()
		}),
	})
	for key, attempt := range pins {
		g.Produce(event(key, strings.Repeat("fail ", attempt-1)+"ok"), event(key, "ok"))
	}
	events := traffic(t, 4000, 300)
	flags := []string{"--concurrency", "16", "--retry", "50ms,100ms,200ms"}

	victim := g.StartProcess(flags...)
	g.Await("a key in every tier", func() bool { return pinned.Load() == 3 })
	g.Produce(events[:3000]...)
	g.AwaitFinished(1000)
	victim.Kill()
	killed.Store(true)
	lag := g.Lag()
	for _, topic := range g.consumed()[1:] {
		expectBetween(t, "lag of "+topic+" at the kill", lag[topic], 1, 10_000)
	}

	g.Produce(events[3000:]...)
	successor := g.StartProcess(flags...)
	g.AwaitNoLag()
	successor.Stop()
	expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
	attempts := make(map[string]string)
	for _, c := range g.Calls() {
		attempts[string(c.Key)] += fmt.Sprint(c.Attempt)
	}
	for key, want := range map[string]string{"pin-1": "1221", "pin-2": "12331", "pin-3": "123441"} {
		expectEqual(t, "attempts for "+key, attempts[key], want)
	}
}

func TestKcatProducesAndReadsDeadLetters(t *testing.T) {
	t.Parallel()
	g := realTimeCluster(t).Group(1, worker.Route{Retry: retrytopics.List(50 * time.Millisecond)})
	g.Kcat("alice:ok\nbob:fail\nbob:ok\ncarol:permanent\n", "-P", "-t", g.Names.Source, "-K:", "-H", "tenant=acme")
	g.Expect(g.Read(g.Names.Source)...)
	g.Start()
	g.Finish()
	expectEqual(t, "records finished", g.Ledger.Totals().Finished, 4)

	shown := make(map[string]string)
	for line := range strings.Lines(g.Kcat("", "-C", "-e", "-t", g.Names.DLQ(), "-f", `%k %s %h\n`)) {
		key, rest, _ := strings.Cut(line, " ")
		shown[key] += rest
	}
	expectEqual(t, "keys with dead letters", len(shown), 2)
	expectMentions(t, "bob's dead letter", shown["bob"],
		"fail tenant=acme,keyrail-version=1,keyrail-attempt=2,keyrail-origin="+g.Names.Source+"/0/1,",
		",keyrail-first-failure=20", ",keyrail-cause=error,keyrail-error=card declined\n")
	expectMentions(t, "carol's dead letter", shown["carol"], ",keyrail-attempt=1,", ",keyrail-cause=permanent,")
}
