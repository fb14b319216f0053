package workertest

import (
	"slices"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// Results returns each turn that a record has had so far, in the order that they
// ended. It does not wait.
func (w *Worker) Results() []Result { return slices.Clone(w.history.all()) }

// A DeadLetter is a record in a dead-letter topic.
type DeadLetter struct {
	// Record is the record as it stands in its source. Its Attempt is the last.
	Record *worker.Record
	// Error is the text of its last failure.
	Error string
}

// DeadLetters returns what is in the dead-letter topics so far, by route,
// partition and offset. It does not wait.
func (w *Worker) DeadLetters() []DeadLetter {
	c := w.cluster
	c.t.Helper()
	var letters []DeadLetter
	for _, plan := range w.Plans() {
		if !plan.DLQ {
			continue
		}
		for _, r := range c.read(plan.Names.DLQ()) {
			own, block, err := retrytopics.Split(r.Headers)
			c.must("read a dead letter", err)
			if o, f := block.Origin, block.Failure; block.IsCopy() {
				r.Topic, r.Offset, r.Timestamp, r.Headers = o.Topic, o.Offset, time.UnixMilli(o.Timestamp), own
				r.Attempt, r.Replays = f.Attempts, f.Replays
				letters = append(letters, DeadLetter{r, f.Error})
			}
		}
	}
	return letters
}

// ExpectOrder calls [Worker.Wait], and then fails the test unless the records of
// that key that were [Done] have exactly these values, in this order. A record
// that is repeated after a crash appears twice.
func (w *Worker) ExpectOrder(key string, values ...string) {
	t := w.cluster.t
	t.Helper()
	w.Wait()
	var done []string
	var turns []Result
	for _, r := range w.history.all() {
		if r.Record.Key == nil || string(r.Record.Key) != key {
			continue
		}
		if turns = append(turns, r); r.Outcome == Done {
			done = append(done, string(r.Record.Value))
		}
	}
	if !slices.Equal(done, values) {
		t.Errorf("workertest: key %q was handled as\n%s\n%s", key, contrast(done, values), turnsReport(turns, w.cluster.began))
	}
}

// ExpectDeadLetters calls [Worker.Wait], and then fails the test unless the dead
// letters have exactly these values, in any order. With none, it expects none.
func (w *Worker) ExpectDeadLetters(values ...string) {
	t := w.cluster.t
	t.Helper()
	w.Wait()
	letters := w.DeadLetters()
	var got []string
	for _, l := range letters {
		got = append(got, string(l.Record.Value))
	}
	slices.Sort(got)
	if want := slices.Sorted(slices.Values(values)); !slices.Equal(got, want) {
		t.Errorf("workertest: the dead letters are\n%s\n%s", contrast(got, want), lettersReport(letters))
	}
}
