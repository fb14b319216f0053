package retrytopics

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A Header is one header of a Kafka record. Keys may repeat.
type Header struct {
	Key   string
	Value []byte
}

// The headers by which a producer tells a worker about a source record.
const (
	ID        = "keyrail-id"         // the same each time that it is sent
	DeliverAt = "keyrail-deliver-at" // its due time
)

const (
	version = 1

	headerVersion      = "keyrail-version"
	headerAttempt      = "keyrail-attempt"
	headerBackoff      = "keyrail-backoff"
	headerDue          = "keyrail-due"
	headerOrigin       = "keyrail-origin"
	headerTimestamp    = "keyrail-timestamp"
	headerScheduled    = "keyrail-scheduled-for"
	headerFirstFailure = "keyrail-first-failure"
	headerCause        = "keyrail-cause"
	headerError        = "keyrail-error"
	headerRelease      = "keyrail-release"
	headerHeld         = "keyrail-held"
	headerReplays      = "keyrail-replays"
	headerPark         = "keyrail-park"
	headerUnpark       = "keyrail-unpark"
	headerCommand      = "keyrail-command"
	headerResolved     = "keyrail-resolved"

	timeLayout    = "2006-01-02T15:04:05.000Z" // UTC only, so that all that parses can be written again
	maxErrorBytes = 1024

	// MaxBlockBytes is the most that a block adds to a record on the wire.
	MaxBlockBytes = 2048
)

var (
	// ErrNoBlock means that keyrail did not write a record.
	ErrNoBlock = errors.New("it has no " + headerVersion + " header")

	// ErrNewerFormat means that a later release of keyrail wrote a record.
	ErrNewerFormat = errors.New("a newer release of keyrail wrote it")
)

// A Cause is the kind of a record's last failure.
type Cause string

// The causes.
const (
	CauseError       Cause = "error"       // an error, a panic or a timeout
	CausePermanent   Cause = "permanent"   // the handler said that no retry can help
	CauseOutage      Cause = "outage"      // the dependency was down; no attempt was spent
	CauseUnavailable Cause = "unavailable" // "unavailable" for this record while others succeeded
)

// An Origin is a record's place and time in its source topic.
type Origin struct {
	Topic     string
	Partition int32
	Offset    int64
	Timestamp int64 // Unix milliseconds, as the producer set them
	Due       int64 // Unix milliseconds, if the record was delayed, scheduled or deferred
}

// A Failure is what a record carries from one attempt to the next.
type Failure struct {
	Attempts int           // attempts spent, since the last replay if there was one
	Replays  int           // how often an operator has replayed it
	Backoff  time.Duration // from the last failure until Due
	Due      time.Time     // zero on a dead letter
	First    time.Time     // when the record first failed
	Cause    Cause         // empty if the record has never failed
	Error    string        // the last failure's text
}

// A Release says that a key's held records are finished up to an offset.
type Release struct {
	Offset int64 // in the hold topic, inclusive
	Held   int   // records of the key that are still held
}

// A Park says that a key waits for an operator to resolve a dead letter or, if
// Lifted, that the wait is over.
type Park struct {
	Offset int64 // of the letter's original, in the source
	Lifted bool
}

// A Command is what an operator asks of a partition's owner.
type Command string

// The commands.
const (
	Replay   Command = "replay"    // run this dead letter again, ahead of its key's pending records
	Skip     Command = "skip"      // give up this dead letter, and let its key go on
	Pause    Command = "pause"     // run nothing but replays
	Drain    Command = "drain"     // read no more of the source, but finish what is pending
	Resume   Command = "resume"    // go on, once the replays before this command have been taken up
	RetryNow Command = "retry-now" // make the retries that are waiting come due
)

// A Block is the run of plain-text headers that ends each record in a side
// topic. It is one of these:
//
//   - a copy, with Origin. A retry or a dead letter also has Failure, as does a
//     held or scheduled record that has failed before.
//   - a marker in the hold topic, with only Release or only Park.
//   - a command in the control topic. [Replay] and [Skip] also have their dead
//     letter's Origin and Failure.
//   - a receipt in the dead-letter topic, with Resolved and the Command that did it.
type Block struct {
	Origin  Origin
	Failure Failure
	Release *Release
	Park    *Park
	Command Command
	// Resolved lists dead letters by their offsets in the receipt's partition.
	Resolved []int64
}

// IsCopy reports whether b's record is a source record that waits or has failed.
func (b Block) IsCopy() bool { return b.Origin.Topic != "" && b.Command == "" }

// Append returns own followed by b, leaving own as it is. Times are kept to
// the millisecond, Due rounded up; the error is cut to one line of 1 KiB.
func (b Block) Append(own []Header) []Header {
	f, o := b.Failure, b.Origin
	headers, bytes := 4, 80+len(o.Topic)
	if f.Cause != "" {
		f.Error = ErrorText(f.Error)
		headers, bytes = headers+6, bytes+80+len(f.Error)
	}
	// The values share one buffer.
	hs, buf := append(make([]Header, 0, len(own)+headers), own...), make([]byte, 0, bytes)
	add := func(key string, value []byte) {
		hs, buf = append(hs, Header{key, slices.Clip(value)}), value[len(value):]
	}
	number := func(key string, n int64) { add(key, strconv.AppendInt(buf, n, 10)) }
	moment := func(key string, t time.Time) { add(key, t.UTC().AppendFormat(buf, timeLayout)) }
	text := func(key, s string) { add(key, append(buf, s...)) }

	number(headerVersion, version)
	if b.Command != "" {
		text(headerCommand, string(b.Command))
	}
	switch {
	case b.Release != nil:
		number(headerRelease, b.Release.Offset)
		number(headerHeld, int64(b.Release.Held))
	case b.Park != nil && b.Park.Lifted:
		number(headerUnpark, b.Park.Offset)
	case b.Park != nil:
		number(headerPark, b.Park.Offset)
	case len(b.Resolved) > 0:
		list := buf
		for _, offset := range b.Resolved {
			list = append(strconv.AppendInt(list, offset, 10), ',')
		}
		add(headerResolved, list[:len(list)-1])
	}
	if o.Topic == "" {
		return hs
	}
	if f.Cause != "" {
		number(headerAttempt, int64(f.Attempts))
		if f.Replays > 0 {
			number(headerReplays, int64(f.Replays))
		}
		if !f.Due.IsZero() {
			text(headerBackoff, f.Backoff.Truncate(time.Millisecond).String())
			moment(headerDue, f.Due.Add(time.Millisecond-1))
		}
	}
	origin := strconv.AppendInt(append(append(buf, o.Topic...), '/'), int64(o.Partition), 10)
	add(headerOrigin, strconv.AppendInt(append(origin, '/'), o.Offset, 10))
	number(headerTimestamp, o.Timestamp)
	if o.Due != 0 {
		moment(headerScheduled, time.UnixMilli(o.Due))
	}
	if f.Cause != "" {
		moment(headerFirstFailure, f.First)
		text(headerCause, string(f.Cause))
		text(headerError, f.Error)
	}
	return hs
}

// ErrorText returns text as a block stores it: valid UTF-8 of at most 1 KiB,
// with spaces in place of line breaks and other unprintable characters.
func ErrorText(text string) string {
	const ellipsis = "..."
	if len(text) <= maxErrorBytes && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if !unicode.IsPrint(r) {
			r = ' '
		}
		b.WriteRune(r)
		if b.Len() > maxErrorBytes {
			return strings.ToValidUTF8(b.String()[:maxErrorBytes-len(ellipsis)], "") + ellipsis
		}
	}
	return b.String()
}
