// Package retrytopics defines how failed records wait: retry schedules, the
// names of a route's side topics, and the headers of the records in them.
// It does no I/O.
//
// An application needs [Schedule] and, to read dead letters itself, [Names] and
// [Split]. The rest is the format that the worker and its tools share.
package retrytopics

import (
	"fmt"
	"slices"
	"time"
)

const (
	// Forever is the retry limit of a schedule that never gives up.
	Forever = -1

	// maxTiers is the most different delays that a schedule may have.
	maxTiers = 16

	maxDelay      = 30 * 24 * time.Hour
	defaultJitter = 0.1
)

// A Schedule says how often a failed record is tried again, and after how
// long. Each different delay is a tier, with a topic of its own.
//
// The zero Schedule is List(time.Second, 30*time.Second, 5*time.Minute).
type Schedule struct {
	built     bool
	immediate int
	delays    []time.Duration
	limit     int
	jitter    float64
}

// List returns a schedule of one retry per delay. With no delays, a record's
// first failure is its last.
func List(delays ...time.Duration) Schedule {
	return Schedule{built: true, delays: slices.Clone(delays), limit: len(delays), jitter: defaultJitter}
}

// Exponential returns a schedule whose nth retry waits base × 2ⁿ⁻¹, and at
// most ceiling. retries may be [Forever].
func Exponential(base, ceiling time.Duration, retries int) Schedule {
	var delays []time.Duration
	for d := base; d > 0 && d < ceiling; d *= 2 {
		delays = append(delays, d)
	}
	if base <= 0 {
		ceiling = base // for Validate to report
	}
	return List(append(delays, ceiling)...).WithLimit(retries)
}

// WithLimit returns s with n delayed retries, or with no limit if n is
// [Forever]. Retries past the last delay repeat it.
func (s Schedule) WithLimit(n int) Schedule {
	s = s.orDefault()
	s.limit = n
	return s
}

// WithImmediate returns s with n more retries, made at once and in memory
// before the first delayed one.
func (s Schedule) WithImmediate(n int) Schedule {
	s = s.orDefault()
	s.immediate = n
	return s
}

// WithJitter returns s with up to fraction of each delay added at random.
// The default is 0.1. Jitter never shortens a delay.
func (s Schedule) WithJitter(fraction float64) Schedule {
	s = s.orDefault()
	s.jitter = fraction
	return s
}

// IsZero reports whether s is the zero Schedule.
func (s Schedule) IsZero() bool { return !s.built }

func (s Schedule) orDefault() Schedule {
	if s.built {
		return s
	}
	return List(time.Second, 30*time.Second, 5*time.Minute)
}

// Validate reports what is wrong with s. The methods below expect a valid s.
func (s Schedule) Validate() error {
	s = s.orDefault()
	switch {
	case s.immediate < 0:
		return fmt.Errorf("%d immediate retries: use zero or more", s.immediate)
	case s.limit < Forever:
		return fmt.Errorf("a limit of %d retries: use zero or more, or retrytopics.Forever", s.limit)
	case s.limit != 0 && len(s.delays) == 0:
		return fmt.Errorf("a limit of %d retries but no delay: list at least one", s.limit)
	case !(s.jitter >= 0 && s.jitter <= 1):
		return fmt.Errorf("a jitter of %v: use a fraction from 0 to 1", s.jitter)
	}
	for _, d := range s.delays {
		if d < time.Millisecond || d > maxDelay || d%time.Millisecond != 0 {
			return fmt.Errorf("a delay of %v: use whole milliseconds, from 1ms to %s", d, formatDelay(maxDelay))
		}
	}
	if n := len(s.Tiers()); n > maxTiers {
		return fmt.Errorf("%d different delays, each needing a topic: use at most %d", n, maxTiers)
	}
	return nil
}

// Delay returns the wait, before jitter, after a record's nth failure. ok is
// false if that failure is its last.
func (s Schedule) Delay(n int) (delay time.Duration, ok bool) {
	s = s.orDefault()
	n -= s.immediate
	switch {
	case n <= 0:
		return 0, true
	case s.limit != Forever && n > s.limit:
		return 0, false
	}
	return s.delays[min(n, len(s.delays))-1], true
}

// Jitter returns the largest fraction of a delay that is added to it.
func (s Schedule) Jitter() float64 { return s.orDefault().jitter }

// Tiers returns the different delays that s can reach, shortest first.
func (s Schedule) Tiers() []time.Duration {
	s = s.orDefault()
	reached := s.delays
	if s.limit >= 0 {
		reached = reached[:min(s.limit, len(reached))]
	}
	return slices.Compact(slices.Sorted(slices.Values(reached)))
}
