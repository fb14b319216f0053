package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

const (
	retries       = 2
	wholeSchedule = 3 * time.Second
	outageEnd     = 20 * wholeSchedule
)

// A route is a way to configure the worker that the guard must work under.
type route struct {
	name        string
	tiers       bool
	concurrency int
	bytes       int
}

var routes = []route{
	{"serial", true, 0, ample},
	{"concurrent", true, 8, ample},
	{"serial in place", false, 0, ample},
	{"concurrent in place", false, 8, ample},
	{"serial on a small budget", true, 0, 8000},
	{"concurrent on a small budget", true, 8, 8000},
}

// scenario returns n healthy records of 150 keys. The first 200 are there from
// the start, and the rest come at the given interval.
func (r route) scenario(n int, interval time.Duration) scenario {
	s := scenario{
		config:      core.Config{Names: names, Tiers: r.tiers, DLQ: true, Lookahead: r.concurrency, MaxCopyBytes: ample},
		schedules:   []retrytopics.Schedule{retrytopics.List(time.Second, 2*time.Second)},
		concurrency: max(r.concurrency, 1),
		guarded:     true,
		limits:      core.Limits{Bytes: r.bytes, WaitingKeys: ample},
		callTime:    ms,
		slowHops:    ample,
		records:     make([]record, n),
	}
	for i := range s.records {
		s.records[i] = record{Record: core.Record{Key: keyNumber(i % 150)}, arrives: time.Duration(max(i-199, 0)) * interval}
	}
	return s
}

// play runs a scenario, which checks key order and the other promises, and
// returns its ledger.
func play(t *testing.T, seed uint64, s scenario) *ledger {
	t.Helper()
	w := newWorld(seed, func(*rand.Rand) scenario { return s })
	if v := w.run(); v != nil {
		t.Fatalf("seed %d: %v", seed, v)
	}
	return &w.ledger
}

// deadLetters returns the indexes of the records in the DLQ.
func deadLetters(l *ledger) (indexes []int) {
	for i, n := range l.letters {
		if n > 0 {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func always(v core.Verdict) []core.Outcome { return slices.Repeat([]core.Outcome{{Verdict: v}}, 1000) }

func TestLongOutageMakesOnlyProbesAndNoDeadLetter(t *testing.T) {
	t.Parallel()
	for _, r := range routes {
		for _, down := range []struct {
			name        string
			verdict     core.Verdict
			callsToTrip int
		}{{"unavailable", core.Unavailable, 1}, {"errors", core.Failed, core.TripKeys}} {
			t.Run(r.name+"/"+down.name, func(t *testing.T) {
				t.Parallel()
				s := r.scenario(400, outageEnd/200)
				s.outages = []outage{{0, outageEnd, down.verdict}}
				l := play(t, 1, s)

				if letters := deadLetters(l); len(letters) > 0 {
					t.Errorf("records %v are dead-lettered", letters)
				}
				end := slices.IndexFunc(l.history, func(a attempt) bool { return a.at >= outageEnd })
				// Past the calls that were running at the trip, all are probes.
				probes := l.history[down.callsToTrip+s.concurrency-1 : end]
				keys := map[string]bool{}
				for i, p := range probes {
					if keys[string(p.record.Key)] = true; i > 0 && p.at-probes[i-1].at < time.Second {
						t.Fatalf("calls at %v and %v are less than a second apart", probes[i-1].at, p.at)
					}
				}
				if seconds := int(outageEnd / time.Second); len(probes) < seconds*3/4 || len(keys) < len(probes)/3 {
					t.Errorf("%d probes of %d keys in %d seconds", len(probes), len(keys), seconds)
				}

				drain := l.history[end:]
				spent := 0
				for _, a := range drain {
					spent += a.number - 1
				}
				if len(drain) != len(s.records) || spent != down.callsToTrip-1 {
					t.Errorf("%d calls drain %d records, which had spent %d attempts; want only the %d from before the trip",
						len(drain), len(s.records), spent, down.callsToTrip-1)
				}
				if took := drain[len(drain)-1].at - outageEnd; took > 5*time.Second {
					t.Errorf("the backlog drains %v after the outage", took)
				}
			})
		}
	}
}

func TestLongOutageEmptiesTheTopicWithoutTheGuard(t *testing.T) {
	t.Parallel()
	s := routes[0].scenario(200, 0)
	s.outages, s.guarded = []outage{{0, outageEnd, core.Unavailable}}, false
	if n := len(deadLetters(play(t, 1, s))); n != len(s.records) {
		t.Errorf("%d of %d records are dead-lettered", n, len(s.records))
	}
}

func TestOutageSurvivesChangesOfOwner(t *testing.T) {
	t.Parallel()
	for i, r := range routes {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			s := r.scenario(250, outageEnd/50)
			s.outages = []outage{{0, outageEnd, core.Unavailable}}
			s.faults, s.faultsLeft, s.faultGap = allFaults, 20, 40
			l := play(t, uint64(i), s)
			if letters := deadLetters(l); len(letters) > 0 || len(l.w.owners) < 3 {
				t.Errorf("%d owners dead-letter records %v; want several, and none", len(l.w.owners), letters)
			}
		})
	}
}

func TestRecordThatIsAlwaysUnavailableReachesTheDLQ(t *testing.T) {
	t.Parallel()
	for _, r := range routes {
		// Several in a row look like an outage beyond doubt, for a while.
		for _, bad := range [][]int{{20}, {20, 21, 22, 23, 24, 25}} {
			t.Run(fmt.Sprintf("%s/%d bad", r.name, len(bad)), func(t *testing.T) {
				t.Parallel()
				s := r.scenario(300, 200*ms)
				for _, i := range bad {
					s.records[i].script = always(core.Unavailable)
				}
				l := play(t, 1, s)
				if letters := deadLetters(l); !slices.Equal(letters, bad) {
					t.Errorf("records %v are dead-lettered, want %v", letters, bad)
				}
				for _, i := range bad {
					if spent := l.durable[i].last.attempts; spent != 1+retries {
						t.Errorf("record %d has had %d attempts, want %d", i, spent, 1+retries)
					}
				}
				if last := l.history[len(l.history)-1]; last.at > last.record.arrives+time.Second {
					t.Errorf("the route is still behind at the end: %v runs at %v", last.record, last.at)
				}
			})
		}
	}
}

func TestProbesReadOnPastARunOfBadRecords(t *testing.T) {
	t.Parallel()
	const bad = core.TripKeys + 30
	for _, r := range routes {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			s := r.scenario(150, 0)
			for i := range bad {
				s.records[i].script = always(core.Failed)
			}
			if letters := deadLetters(play(t, 1, s)); len(letters) != bad || letters[bad-1] != bad-1 {
				t.Errorf("records %v are dead-lettered, want the first %d", letters, bad)
			}
		})
	}
}
