package worker

import (
	"time"

	"github.com/keyrail/keyrail/worker/internal/kafka"
)

const (
	// A partition that makes briskCalls calls in less than briskTime stops
	// reading ahead.
	briskCalls = 1024
	briskTime  = 2 * time.Millisecond
	// briskPatience is the longest that a call then holds up the other keys.
	briskPatience = time.Millisecond
)

// briskness is the part of a tenure that makes a pooled partition serial while
// its handler takes less time than a queue for each key would.
type briskness struct {
	brisk    bool
	streak   int
	spent    time.Duration // by the calls of the streak
	watchdog *time.Timer
	rearmAt  time.Time // a call that starts later could end after the watchdog fires
}

func (t *tenure) lookahead() int {
	if t.brisk {
		return 0
	}
	return t.route.lookahead()
}

// paced takes the time of a call that has been finished.
func (t *tenure) paced(took time.Duration, now time.Time) {
	switch t.streak, t.spent = t.streak+1, t.spent+took; {
	case t.spent >= briskTime:
		t.slowed()
	case t.streak == briskCalls:
		t.streak, t.spent = 0, 0
		// Other calls may only have been preempted, which takes some 10 ms.
		if c := t.state.Oldest(); c != nil && now.Sub(c.Started) > 50*briskPatience {
			return
		}
		t.brisk = true
		t.state.SetLookahead(0)
		t.watch(now) // other calls may be running
	}
}

// watch must precede each call, or chain of calls, of a brisk partition.
func (t *tenure) watch(now time.Time) {
	if !now.After(t.rearmAt) {
		return
	}
	t.rearmAt = now.Add(briskPatience/2 - chainTime)
	if t.watchdog == nil {
		t.watchdog = time.AfterFunc(briskPatience, t.bark)
	} else {
		t.watchdog.Reset(briskPatience)
	}
}

func (t *tenure) bark() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rearmAt = (time.Time{}); t.state.Running() > 0 {
		t.slowed()
	}
}

func (t *tenure) slowed() {
	if t.streak, t.spent = 0, 0; t.brisk {
		t.brisk = false
		t.state.SetLookahead(t.lookahead())
		kafka.Signal(t.wake)
	}
}
