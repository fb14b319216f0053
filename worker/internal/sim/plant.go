package sim

import (
	"slices"
	"time"

	"github.com/keyrail/keyrail/offsets"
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
)

func (p plant) commits(commits []core.Commit) []core.Commit {
	if p != truncatedHoles {
		return commits
	}
	commits = slices.Clone(commits)
	for i, c := range commits {
		if parsed, err := offsets.Parse(c.Offset, c.Metadata); err == nil && len(parsed.Holes) > 4 {
			parsed.Holes = parsed.Holes[:4]
			commits[i].Metadata = parsed.Metadata()
		}
	}
	return commits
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
