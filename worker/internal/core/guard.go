package core

import (
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

const (
	// TripKeys is how many different keys must fail their first attempt in a
	// row for an outage to begin.
	TripKeys = 100

	probeInterval = time.Second
	// Probes alternate between untried records and retries. The kind whose turn
	// it is not, and the partition that made the last probe, wait this much
	// longer, so that they go only if nothing else can.
	probeHandicap = 100 * time.Millisecond
	// An outage is beyond doubt once probes of this many keys have failed.
	confirmKeys = 3
	// After this long, failing probes are more likely bad records than an outage.
	patience = time.Hour
)

// A Guard tells an outage of a route's dependency from bad records. During an
// outage the route only probes, and failures spend no attempt. One Guard
// serves all of a route's partitions; its zero value is ready.
type Guard struct {
	failing keySet // first attempts since the last success; in an outage, probes

	down      bool
	since     time.Time
	probeAt   time.Time
	probes    int
	lastProbe int32 // its partition

	resumed      time.Time // the end of the last outage
	confirmedEnd time.Time // the end of the last one that was beyond doubt
}

// Down reports whether there is an outage.
func (g *Guard) Down() bool { return g.down }

// Confirmed reports whether there is an outage that is beyond doubt.
func (g *Guard) Confirmed() bool { return g.down && g.failing.len() >= confirmKeys }

// Calm reports whether a success would change nothing, so that it need not be
// judged.
func (g *Guard) Calm() bool { return !g.down && g.failing.len() == 0 }

// Permits returns, during an outage, the kinds of call that a partition may
// start now as the next probe, in order of preference, and when that changes.
func (g *Guard) Permits(partition int32, now time.Time) (first, second Kinds, change time.Time) {
	at, preferred := g.probeAt, Untried
	if g.probes%2 == 1 {
		preferred = Retries
	}
	if g.probes > 0 && partition == g.lastProbe {
		at = at.Add(probeHandicap / 2)
	}
	switch {
	case now.Before(at):
		return 0, 0, at
	case now.Before(at.Add(probeHandicap)):
		return preferred, 0, at.Add(probeHandicap)
	}
	return preferred, AllKinds &^ preferred, time.Time{}
}

// Probing says that a partition has started the call that Permits allowed.
func (g *Guard) Probing(partition int32, now time.Time) {
	g.probes++
	g.probeAt, g.lastProbe = now.Add(probeInterval), partition
}

// Judge takes the outcome of a call, before Finish does, and returns the
// verdict to finish it with.
func (g *Guard) Judge(c *Call, o Outcome, now time.Time) Verdict {
	switch {
	case o.Verdict == Cancelled:
	case g.down:
		return g.judgeInOutage(c, o, now)
	case o.Verdict == Succeeded:
		g.failing = keySet{}
	case o.Verdict != Failed && o.Verdict != Unavailable:
	case c.Started.Before(g.confirmedEnd):
		return Excused // a straggler of the outage that has just ended
	case o.Verdict == Unavailable && !g.failsAlone(c):
		g.trip(now)
		return Excused
	case c.Attempt() == 1:
		if g.failing.add(c.Key); g.failing.len() >= TripKeys {
			g.trip(now)
			return Excused
		}
	}
	return o.Verdict
}

func (g *Guard) trip(now time.Time) {
	g.down, g.since, g.probeAt, g.probes, g.failing = true, now, now, 0, keySet{}
}

// failsAlone reports whether a record has been seen to be unavailable while
// the dependency served others.
func (g *Guard) failsAlone(c *Call) bool {
	f := c.failure
	if f == nil || f.Cause != retrytopics.CauseOutage {
		return f != nil && f.Cause == retrytopics.CauseUnavailable
	}
	failedAt := f.Due.Add(-f.Backoff)
	return failedAt.After(g.confirmedEnd.Add(clockGrain)) && !failedAt.After(g.resumed.Add(clockGrain))
}

// clockGrain covers the rounding of the times in a record's headers.
const clockGrain = 2 * time.Millisecond

func (g *Guard) judgeInOutage(c *Call, o Outcome, now time.Time) Verdict {
	failed := o.Verdict == Failed || o.Verdict == Unavailable
	// A call from before the outage says nothing of how things stand now.
	if c.probe {
		switch {
		case o.Verdict == Succeeded:
			if g.Confirmed() {
				g.confirmedEnd = now
			}
			g.down, g.resumed, g.failing = false, now, keySet{}
		case o.Verdict == Skipped || o.Verdict == Shed:
			// With no handicap either: a backlog of such records must go faster than
			// it grows, or no probe would ever reach the dependency.
			g.probeAt = now.Add(-2 * probeHandicap)
		case !failed:
			g.probeAt = now // it may never have reached the dependency
		default:
			if !g.Confirmed() {
				g.failing.add(c.Key)
			}
			// One record's Retry-After must not stop the route for long.
			if at := now.Add(min(o.After, time.Minute)); at.After(g.probeAt) {
				g.probeAt = at
			}
		}
	}
	if failed && (o.Verdict == Unavailable || now.Sub(g.since) < patience) {
		return Excused
	}
	return o.Verdict
}

// A keySet counts different keys. Each null key is different.
type keySet struct {
	ids   map[keyID]struct{}
	nulls int
}

func (s *keySet) add(key []byte) {
	if key == nil {
		s.nulls++
		return
	}
	if s.ids == nil {
		s.ids = map[keyID]struct{}{}
	}
	s.ids[idOf(key)] = struct{}{}
}

func (s *keySet) len() int { return len(s.ids) + s.nulls }
