package kafka

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Throttled logs each message a limited number of times per second, so that a
// fault which touches every record does not flood the log.
type Throttled struct {
	log       *slog.Logger
	perSecond int

	mu      sync.Mutex
	windows map[string]*window
}

type window struct {
	start           time.Time
	logged, dropped int
}

// Throttle returns a Throttled that writes to log.
func Throttle(log *slog.Logger, perSecond int) *Throttled {
	return &Throttled{log: log, perSecond: perSecond, windows: map[string]*window{}}
}

// Log logs msg, which must be one of a few constants. A line that follows
// dropped ones says how many they were.
func (t *Throttled) Log(level slog.Level, msg string, attrs ...slog.Attr) {
	if !t.log.Enabled(context.Background(), level) {
		return
	}
	dropped, ok := t.admit(msg)
	if !ok {
		return
	}
	if dropped > 0 {
		attrs = append(attrs, slog.Int("lines_dropped", dropped))
	}
	t.log.LogAttrs(context.Background(), level, msg, attrs...)
}

// Warn logs a failure that will be tried again.
func (t *Throttled) Warn(msg string, err error) { t.Log(slog.LevelWarn, msg, slog.Any("error", err)) }

func (t *Throttled) admit(msg string) (dropped int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.windows[msg]
	if w == nil {
		w = new(window)
		t.windows[msg] = w
	}
	if time.Since(w.start) >= time.Second {
		w.start, w.logged = time.Now(), 0
	}
	if w.logged == t.perSecond {
		w.dropped++
		return 0, false
	}
	w.logged++
	dropped, w.dropped = w.dropped, 0
	return dropped, true
}
