package retrytopics

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Timers returns the delays of the timer topics, shortest first. A scheduled
// record waits in the longest that does not overshoot its due time, and so on
// down. They double from 15 s, below which a record can wait in memory, so
// that no wait of up to half an hour takes more than six copies.
func Timers() [11]time.Duration {
	return [...]time.Duration{
		0, 3 * time.Second, 15 * time.Second, 30 * time.Second,
		time.Minute, 2 * time.Minute, 4 * time.Minute, 8 * time.Minute, 16 * time.Minute,
		2 * time.Hour, 24 * time.Hour,
	}
}

// ParseDeliverAt reads the value of a [DeliverAt] header. Its errors never
// quote the value.
func ParseDeliverAt(value []byte) (time.Time, error) {
	// In milliseconds this is in 1973. In seconds it is after the year 5000.
	const leastMillis = 100_000_000_000
	text := strings.ToUpper(strings.TrimSpace(string(value)))
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
		if ms < leastMillis {
			return time.Time{}, errors.New("the " + DeliverAt + " header is too small for Unix milliseconds: if it is in seconds, multiply it by 1000")
		}
		return time.UnixMilli(ms), nil
	}
	t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil {
		return time.Time{}, errors.New("the " + DeliverAt + " header is malformed: use Unix milliseconds, or RFC 3339 with a zone, such as 2027-01-02T15:04:05Z")
	}
	return t, nil
}
