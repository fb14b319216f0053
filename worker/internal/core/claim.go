package core

import (
	"slices"

	"github.com/keyrail/keyrail/offsets"
)

// A claim is how far an at-most-once partition commits ahead of its calls.
// Each offset is the next after those that it covers.
type claim struct {
	wanted, sent, granted int64
	returned              bool
}

// sourceProgress returns what the source's commit says is finished.
func (p *Partition) sourceProgress() offsets.Progress {
	progress := p.source.tracker.Progress()
	switch claim := &p.source.claim; {
	case !p.cfg.AtMostOnce:
	case !claim.returned:
		claim.sent = max(claim.wanted, progress.Next)
		return offsets.Progress{Next: claim.sent}
	default:
		for _, c := range p.calls.all {
			if i, ok := slices.BinarySearch(progress.Holes, c.Offset); ok && c.log == Source && (c.running || c.failure != nil) {
				progress.Holes = slices.Delete(progress.Holes, i, i+1)
			}
		}
	}
	return progress
}

// Close says that no further call will start. An at-most-once partition then
// gives back the records that it has committed and not called.
func (p *Partition) Close() { p.source.claim.returned = true }
