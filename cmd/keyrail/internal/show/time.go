package show

import (
	"fmt"
	"strings"
	"time"
)

// Duration is [time.Duration.String] without trailing zeros, as in "5m".
func Duration(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

// Span writes a length of time to the second, and never below zero.
func Span(d time.Duration) string { return Duration(max(d, 0).Round(time.Second)) }

// Moment writes a time, and how far it is from now.
func Moment(t time.Time) string {
	distance := Span(time.Since(t)) + " ago"
	if time.Until(t) > 0 {
		distance = "in " + Span(time.Until(t))
	}
	return fmt.Sprintf("%s (%s)", Time(t), distance)
}

// Time spells a time so that --since and --until take it.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }
