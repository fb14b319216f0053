package main

import (
	"fmt"
	"io"
	"time"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

// A keyReport says why a key's records have not been handled.
type keyReport struct {
	show.KeyJSON
	Partitions []keyPlace `json:"partitions"`
	Unsearched int64      `json:"unsearched_offsets"`
	Unknown    []string   `json:"unknown"`

	remarks []string
}

// A keyPlace is the part of a report for one partition.
type keyPlace struct {
	stateJSON
	State       keyState `json:"state"`
	Head        *keyHead `json:"head"`
	Behind      int      `json:"behind"`
	Replays     int      `json:"replays"`
	Retries     int      `json:"retries"`
	Held        int      `json:"held"`
	InSource    int      `json:"in_source"`
	Scheduled   int      `json:"scheduled"`
	Parked      bool     `json:"parked"`
	DeadLetters int      `json:"dead_letters"`
	Advice      []string `json:"advice"`
}

// A keyHead is the record that a key's others wait for.
type keyHead struct {
	Offset       int64             `json:"offset"`
	Timestamp    time.Time         `json:"timestamp"`
	Topic        string            `json:"waits_in"`
	Attempts     int               `json:"attempts"`
	Cause        retrytopics.Cause `json:"cause,omitempty"`
	Error        string            `json:"error,omitempty"`
	FirstFailure time.Time         `json:"first_failure,omitzero"`
	NextAttempt  time.Time         `json:"next_attempt,omitzero"`
}

type keyState string

const (
	keyReplaying  keyState = "replaying"
	keyParked     keyState = "parked"
	keyRetrying   keyState = "retrying"
	keyHeld       keyState = "held"
	keyUnfinished keyState = "unfinished"
	keyUnread     keyState = "unread"
	keyScheduled  keyState = "scheduled"
	keyLettered   keyState = "dead-lettered"
	keySkipping   keyState = "skipping"
)

var keyStateMeanings = map[keyState]string{
	keyReplaying:  "a dead letter is being replayed; the worker's log has its attempts",
	keyParked:     "it waits until its dead letter is replayed or skipped",
	keyRetrying:   "its head has failed, and waits for another attempt",
	keyHeld:       "nothing blocks it, and its held records are being run",
	keyUnfinished: "its head is running, queued or being retried in place; the worker's log has any failure",
	keyUnread:     "the group's last checkpoint has not reached it",
	keyScheduled:  "it waits for a due time",
	keyLettered:   "nothing waits, but it has dead letters",
	keySkipping:   "nothing waits, and a skip is on its way",
}

func (o *statusOptions) newKeyReport(s admin.KeyStatus) keyReport {
	r := keyReport{
		KeyJSON: show.NewKeyJSON(o.query.Key), Partitions: []keyPlace{}, Unsearched: s.Unsearched,
		Unknown: append([]string{}, s.Unknown...), remarks: unknowns(s.Survey),
	}
	if s.Unsearched > 0 {
		r.remarks = append(r.remarks, fmt.Sprintf("%s of the lag were not searched: raise --search, and give --partition if you know it.",
			show.Count(s.Unsearched, "offset")))
	}
	for _, k := range s.Found {
		p := s.Partitions[k.Partition]
		place := keyPlace{
			stateJSON: newStateJSON(p), Replays: k.Replays.Count, Retries: k.Retries.Count, Held: k.Held.Count, InSource: k.Source.Count,
			Scheduled: k.Scheduled.Count, Parked: k.Parked, DeadLetters: k.Letters.Count,
		}
		place.findHead(k)
		place.Advice = append(append([]string{}, o.advise(place, k)...), o.troubles(s.Survey, p)...)
		r.Partitions = append(r.Partitions, place)
	}
	return r
}

func (p *keyPlace) findHead(k admin.KeyBacklog) {
	var head admin.Waiter
	p.Behind = p.Replays + p.Retries + p.Held + p.InSource
	switch {
	case p.Replays > 0:
		p.State, head = keyReplaying, k.Replays.First
	case p.Parked && p.DeadLetters == 0:
		p.State = keyParked
		return
	case p.Parked:
		p.State, p.Head = keyParked, newKeyHead(k.Letters.First)
		return
	case p.Retries > 0:
		p.State, head = keyRetrying, k.Retries.First
	case p.Held > 0:
		p.State, head = keyHeld, k.Held.First
	case p.InSource > 0 && k.Admitted:
		p.State, head = keyUnfinished, k.Source.First
	case p.InSource > 0:
		p.State, head = keyUnread, k.Source.First
	case p.Scheduled > 0:
		p.State, p.Head = keyScheduled, newKeyHead(k.Scheduled.First)
		p.Head.NextAttempt = time.UnixMilli(k.Scheduled.First.Origin.Due).UTC()
		return
	case p.DeadLetters > 0:
		p.State, p.Head = keyLettered, newKeyHead(k.Letters.First)
		return
	default:
		p.State = keySkipping
		return
	}
	p.Head = newKeyHead(head)
	p.Behind--
}

func newKeyHead(w admin.Waiter) *keyHead {
	f := w.Failure
	return &keyHead{w.Origin.Offset, time.UnixMilli(w.Origin.Timestamp).UTC(), w.Topic, f.Attempts, f.Cause, f.Error, f.First, f.Due}
}

// advise returns the commands that help the key itself.
func (o *statusOptions) advise(p keyPlace, k admin.KeyBacklog) (advice []string) {
	key := keyFlag(o.query.Key)
	switch {
	case p.State == keyRetrying && time.Until(p.Head.NextAttempt) > 0:
		advice = append(advice, "once the cause is fixed, end the wait of all retries: "+o.suggest("retry-now"))
	case p.Parked && k.Skipping:
		advice = append(advice, "a skip is on its way to the worker")
	case p.State == keyParked && p.DeadLetters == 0:
		advice = append(advice, fmt.Sprintf("the letter of offset %d is gone from %s, or has just been resolved", k.ParkedBy, o.names.DLQ()))
	}
	if p.DeadLetters > 0 {
		advice = append(advice, "once the cause is fixed, run its dead letters again: "+o.suggest("dlq replay", key),
			"or give them up: "+o.suggest("dlq skip", key))
	}
	return advice
}

func (r keyReport) print(w io.Writer, route string) error {
	key := show.Bytes(r.Key)
	if len(r.Partitions) == 0 {
		show.Line(w, "Found no unfinished record and no unresolved dead letter of key %s for %s.", key, route)
	}
	for i, p := range r.Partitions {
		if i > 0 {
			fmt.Fprintln(w)
		}
		show.Line(w, "Key %s in partition %d is %s: %s.", key, p.Partition, p.State, keyStateMeanings[p.State])
		if err := p.table().Print(w); err != nil {
			return err
		}
	}
	for _, remark := range r.remarks {
		show.Line(w, "%s", remark)
	}
	return nil
}

func (p keyPlace) table() (rows show.Table) {
	add := func(name, format string, args ...any) { rows.Add("  "+name, fmt.Sprintf(format, args...)) }
	if h := p.Head; h != nil {
		add("head", "offset %d, written %s, in %s", h.Offset, show.Moment(h.Timestamp), h.Topic)
		if h.Cause != "" {
			add("attempts", "%d, since %s", h.Attempts, show.Moment(h.FirstFailure))
			add("last error", "%s (%s)", h.Error, h.Cause)
		}
		if !h.NextAttempt.IsZero() {
			add("next attempt", "%s", show.Moment(h.NextAttempt))
		}
	}
	if p.State == keyUnread {
		add("before it", "%s", show.Count(p.Head.Offset-max(p.Committed, 0), "offset"))
	}
	add("behind it", "%s", show.Count(p.Behind, "record"))
	if p.Scheduled > 0 {
		add("scheduled", "%d", p.Scheduled)
	}
	add("dead letters", "%d", p.DeadLetters)
	for i, advice := range p.Advice {
		add([]string{"what helps", ""}[min(i, 1)], "%s", advice)
	}
	return rows
}
