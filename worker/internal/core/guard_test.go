package core_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A guarded is a fixture whose calls are judged by a Guard.
type guarded struct {
	*fixture
	core.Guard
}

// newGuarded has n records of different keys, all read.
func newGuarded(t *testing.T, n int) *guarded {
	g := &guarded{fixture: newFixture(t)}
	g.cfg.Lookahead = n
	for i := range n {
		g.produce(fmt.Sprint(i, "k1"))
	}
	g.restart()
	g.Feed(core.Source, core.Run{Records: g.topic(core.Source).records, Next: int64(n)})
	return g
}

func (g *guarded) end(c *core.Call, o core.Outcome) core.Verdict {
	o.Verdict = g.Judge(c, o, g.now)
	g.Finish(c, o, g.now)
	return o.Verdict
}

func (g *guarded) call(v core.Verdict) core.Verdict { return g.end(g.next(), core.Outcome{Verdict: v}) }

// probe probes with an untried record, a second from now.
func (g *guarded) probe(o core.Outcome) core.Verdict {
	g.wait(time.Second)
	c := g.Next(g.now, core.Untried)
	g.Probing(0, g.now)
	return g.end(c, o)
}

func TestGuardTripsOnFirstAttemptsThatFailInARow(t *testing.T) {
	g := newGuarded(t, 3*core.TripKeys)
	for range core.TripKeys - 1 {
		g.call(core.Failed)
	}
	if g.call(core.Succeeded); !g.Calm() {
		t.Fatal("a success leaves the count standing")
	}
	for range core.TripKeys - 1 {
		g.call(core.Failed)
	}
	if g.call(core.Permanent); g.Down() {
		t.Fatal("tripped early, or on a permanent error")
	}
	if v := g.call(core.Failed); v != core.Excused || !g.Down() {
		t.Errorf("the last failure has verdict %d, and down is %t", v, g.Down())
	}
}

func TestGuardCountsAKeyOnceAndEachNullKey(t *testing.T) {
	t.Parallel()
	for _, key := range [][]byte{nil, {}, []byte("a")} {
		var g core.Guard
		for range core.TripKeys {
			g.Judge(&core.Call{Record: core.Record{Key: key}}, core.Outcome{Verdict: core.Failed}, time.Now())
		}
		if g.Down() != (key == nil) {
			t.Errorf("key %#v: down is %t", key, g.Down())
		}
	}
}

func TestCallsFromBeforeAnOutageNeitherEndNorRenewIt(t *testing.T) {
	g := newGuarded(t, 10)
	lucky, straggler := g.next(), g.next()
	g.call(core.Unavailable)
	if g.end(lucky, core.Outcome{}); !g.Down() {
		t.Fatal("a call that started before the outage ended it")
	}
	for !g.Confirmed() {
		g.probe(core.Outcome{Verdict: core.Failed})
	}
	g.probe(core.Outcome{})
	if v := g.end(straggler, core.Outcome{Verdict: core.Unavailable}); v != core.Excused || g.Down() {
		t.Errorf("the straggler has verdict %d, and down is %t", v, g.Down())
	}
}

func TestAfterAnHourOnlyUnavailableIsExcused(t *testing.T) {
	g := newGuarded(t, 10)
	g.call(core.Unavailable)
	g.wait(time.Hour - 2*time.Second)
	for i, step := range []struct{ outcome, want core.Verdict }{
		{core.Failed, core.Excused}, {core.Failed, core.Failed}, {core.Unavailable, core.Excused},
	} {
		if got := g.probe(core.Outcome{Verdict: step.outcome}); got != step.want {
			t.Errorf("probe %d has verdict %d, want %d", i, got, step.want)
		}
	}
}

func TestNextProbeFollowsTheLastOnesAnswer(t *testing.T) {
	g := newGuarded(t, 10)
	g.call(core.Unavailable)
	for _, step := range []struct {
		outcome core.Outcome
		wait    time.Duration
	}{
		{core.Outcome{Verdict: core.Permanent}, 0},
		{core.Outcome{Verdict: core.Unavailable}, time.Second},
		{core.Outcome{Verdict: core.Unavailable, After: 5 * time.Second}, 5 * time.Second},
		{core.Outcome{Verdict: core.Unavailable, After: time.Hour}, time.Minute},
	} {
		g.probe(step.outcome)
		at := g.now.Add(step.wait)
		early, _, change := g.Permits(1, at.Add(-1))
		other, _, _ := g.Permits(1, at)
		same, _, _ := g.Permits(0, at)
		if early != 0 || !change.Equal(at) || other == 0 || same != 0 {
			t.Errorf("after %+v, want another partition to go first, in %v; permits are %d, %d, %d", step.outcome, step.wait, early, other, same)
		}
	}
}
