package core

import "math"

// Follow starts the record after c in its key's order, if that is in memory,
// so that the two can share a batch. c must be its key's last running call.
//
// A key's calls are finished in the order they started. Before one is finished
// with an outcome that may not let its key go on, the later ones are withdrawn.
func (p *Partition) Follow(c *Call) *Call {
	k, next := c.key, c.next
	switch {
	case k == nil || p.halt != nil || k.stopped():
		return nil
	case p.cfg.AtMostOnce: // which must never withdraw what a handler has seen
		return nil
	case c.failure != nil: // a bad follower may be why it failed
		return nil
	case c != k.current:
	case c.log == Hold:
		next = k.loaded.head
	default:
		next = k.fresh.head
	}
	if next != nil {
		next.Started, next.running, next.probe = c.Started, true, c.probe
		p.running++
	}
	return next
}

// Withdraw takes back a call that counts as not made.
func (p *Partition) Withdraw(c *Call) {
	p.stopRunning(c)
	if p.leave(c); c.key == nil || c.key.current == c || c.log == Control {
		p.ready.push(c, 1)
		if k := c.key; k != nil && k.detour != nil {
			p.startReplay(k)
		}
	}
}

// Gathered returns at least how many calls a batch could take now. It is
// unbounded if waiting would bring no more.
func (p *Partition) Gathered() int {
	if p.source.stalled {
		return math.MaxInt
	}
	return p.calls.used - p.running - len(p.timers) - len(p.agenda.waiting)
}

// LastChance reports whether c is a retry that no other would follow.
func (p *Partition) LastChance(c *Call) bool {
	_, again := p.cfg.Schedule.Delay(c.Attempt())
	return c.Attempt() > 1 && !again
}
