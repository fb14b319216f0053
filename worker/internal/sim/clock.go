package sim

import (
	"slices"
	"time"
)

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// A clock runs events in virtual time. Those of one instant run in the order
// in which they were scheduled.
type clock struct {
	elapsed time.Duration
	events  []event // the next is last
}

type event struct {
	at  time.Duration
	run func()
}

func (c *clock) now() time.Time { return epoch.Add(c.elapsed) }

func (c *clock) after(d time.Duration, run func()) {
	e, i := event{c.elapsed + max(d, 0), run}, len(c.events)
	for i > 0 && c.events[i-1].at <= e.at {
		i--
	}
	c.events = slices.Insert(c.events, i, e)
}

// step runs the next event, and reports false if there is none.
func (c *clock) step() bool {
	last := len(c.events) - 1
	if last < 0 {
		return false
	}
	e := c.events[last]
	c.events, c.elapsed = c.events[:last], e.at
	e.run()
	return true
}
