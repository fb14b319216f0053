package workertest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

const (
	shownLines  = 20
	shownValues = 10
	shownBytes  = 80
)

// pending returns the source records that are neither finished nor dead letters.
func (w *Worker) pending() (records []*worker.Record) {
	finished := map[position]bool{}
	for _, r := range w.history.all() {
		finished[positionOf(r.Record)] = r.finished
	}
	for _, l := range w.DeadLetters() {
		finished[positionOf(l.Record)] = true
	}
	for _, route := range w.cfg.Routes {
		from := w.history.from[route.Topic]
		records = append(records, slices.DeleteFunc(w.cluster.read(route.Topic), func(r *worker.Record) bool {
			return finished[positionOf(r)] || from != nil && r.Offset < from[r.Partition]
		})...)
	}
	return records
}

// pendingReport says where each unfinished record stands.
func (w *Worker) pendingReport() string {
	results, calls := w.history.all(), w.history.calls()
	last := map[position]Result{}
	for _, r := range results {
		last[positionOf(r.Record)] = r
	}
	pending := w.pending()
	title := fmt.Sprintf("results so far: %d; unfinished records: %d", len(results), len(pending))
	return list(title, pending, func(r *worker.Record) string {
		if since, ok := calls[positionOf(r)]; ok {
			return fmt.Sprintf("%s: in a call for %v; the handler must return when its context ends", describe(r), time.Since(since).Round(time.Second))
		}
		if result, ok := last[positionOf(r)]; ok {
			return fmt.Sprintf("%s, attempt %d: %s", describe(r), result.Record.Attempt, result.summary())
		}
		if due, ok := r.Header(retrytopics.DeliverAt); ok {
			return fmt.Sprintf("%s: not called yet; due at %s", describe(r), quote(string(due)))
		}
		return describe(r) + ": not called yet"
	})
}

func turnsReport(turns []Result, began time.Time) string {
	return list(fmt.Sprint("results of the key: ", len(turns)), turns, func(r Result) string {
		return fmt.Sprintf("at %v, %s, attempt %d: %s", r.Started.Sub(began).Round(time.Millisecond), describe(r.Record), r.Record.Attempt, r.summary())
	})
}

func lettersReport(letters []DeadLetter) string {
	return list(fmt.Sprint("dead letters: ", len(letters)), letters, func(l DeadLetter) string {
		return fmt.Sprintf("%s, attempt %d: %s", describe(l.Record), l.Record.Attempt, l.Error)
	})
}

// list returns a title and a line for each of the first items.
func list[T any](title string, items []T, line func(T) string) string {
	lines := []string{title}
	for _, item := range items[:min(len(items), shownLines)] {
		lines = append(lines, line(item))
	}
	if more := len(items) - shownLines; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n  ")
}

// contrast shows two lists that differ, long ones from just before they do.
func contrast(got, want []string) string {
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	from := max(same-shownValues/2, 0)
	show := func(values []string) string {
		var words []string
		if from > 0 {
			words = append(words, fmt.Sprintf("(%d the same)", from))
		}
		to := min(len(values), from+shownValues)
		for _, v := range values[from:to] {
			words = append(words, quote(v))
		}
		if to < len(values) {
			words = append(words, fmt.Sprintf("(%d more)", len(values)-to))
		}
		return "[" + strings.Join(words, " ") + "]"
	}
	return fmt.Sprintf("   got %s\n  want %s", show(got), show(want))
}

func describe(r *worker.Record) string {
	return fmt.Sprintf("%s/%d/%d %s=%s", r.Topic, r.Partition, r.Offset, quote(string(r.Key)), quote(string(r.Value)))
}

func quote(text string) string {
	if len(text) > shownBytes {
		return fmt.Sprintf("%q...", text[:shownBytes])
	}
	return fmt.Sprintf("%q", text)
}
