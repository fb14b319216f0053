package core

import "github.com/keyrail/keyrail/offsets"

// A claim is how far an at-most-once partition commits ahead of its calls.
// Each offset is the next after those that it covers.
type claim struct {
	wanted, sent, granted int64
	returned              bool
}

// sourceProgress returns what the source's commit says is finished.
func (p *Partition) sourceProgress() offsets.Progress {
	progress := p.source.tracker.Progress()
	if c := &p.source.claim; p.cfg.AtMostOnce && !c.returned {
		c.sent = max(c.wanted, progress.Next)
		return offsets.Progress{Next: c.sent}
	}
	return progress
}

// Close says that no further call will start. An at-most-once partition then
// gives back the records that it has committed and is sure not to have called.
func (p *Partition) Close() { p.source.claim.returned = p.running == 0 && p.halt == nil }
