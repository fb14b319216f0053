package sim

import (
	"slices"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

// A plant is a defect put into the model or the driver on purpose, to show
// that the checks can fail. The zero plant is none.
type plant uint8

const (
	truncatedHoles plant = iota + 1
	recoveryToLastStable
	noReleaseMarkers
	noFencing
	noLastCheckpoint
	noTimer
	fastClock
	noKeyOrder
	noByteBudget
	noKeyCap
	oneWaitingKey
	noWaitForSource
	noDelay
	noClaim
	noParkMarkers
	pauseForgotten
	replaysForgotten
)

func (p plant) commits(commits []core.Commit) []core.Commit {
	if p == 0 {
		return commits
	}
	commits = slices.Clone(commits)
	for i, c := range commits {
		parsed, _ := offsets.Parse(c.Offset, c.Metadata)
		switch {
		case p == truncatedHoles:
			parsed.Holes = parsed.Holes[:min(len(parsed.Holes), 4)]
		case p == pauseForgotten:
			parsed.Paused = false
		case p == replaysForgotten && c.Log == core.Control:
			parsed.Holes = nil
		}
		commits[i].Offset, commits[i].Metadata = parsed.Offset(), parsed.Metadata()
	}
	return commits
}

// hides reports whether readers are not to see a write.
func (p plant) hides(w core.Write) bool {
	if p != noReleaseMarkers && p != noParkMarkers {
		return false
	}
	_, block, _ := retrytopics.Split(w.Headers)
	return p == noReleaseMarkers && block.Release != nil || p == noParkMarkers && block.Park != nil
}

func (p plant) time(now time.Time) time.Time {
	if p == fastClock {
		return now.Add(ms)
	}
	return now
}

func (p plant) config(cfg core.Config) core.Config {
	switch p {
	case noKeyOrder:
		cfg.Order = core.OrderNone
	case noDelay:
		cfg.Delay = 0
	case noClaim:
		cfg.AtMostOnce = false
	}
	return cfg
}

func (p plant) limits(l core.Limits) core.Limits {
	switch p {
	case noByteBudget:
		l.Bytes = ample
	case noKeyCap:
		l.WaitingKeys = ample
	case oneWaitingKey:
		l.WaitingKeys = 1
	}
	return l
}
