package kafka

import "time"

const (
	paceWindow = 50 * time.Millisecond
	// fastestFetch is the most that a fetch grows to.
	fastestFetch = 8 << 20
)

// A pace is how fast the cursors that may grow use up what they fetch. When handlers
// take almost no time, a fetch grows to what they use in paceWindow: small ones
// would cost more in round trips and garbage collections than the records do.
type pace struct {
	began         time.Time
	last, current int
}

func (p *pace) add(now time.Time, bytes int) {
	p.roll(now)
	p.current += bytes
}

func (p *pace) recent(now time.Time) int {
	p.roll(now)
	return min(p.last, fastestFetch)
}

func (p *pace) roll(now time.Time) {
	if d := now.Sub(p.began); d >= paceWindow {
		p.began, p.last, p.current = now, int(float64(p.current)*float64(paceWindow)/float64(d)), 0
	}
}
