package retrytopics

import (
	"errors"
	"fmt"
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
	Attempts int           // attempts spent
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

// A Block is the run of plain-text headers that ends each record in a side
// topic. A release marker's has only Release; a retry's or a dead letter's has
// Origin and Failure; a held or scheduled record's has Origin, and Failure only
// if it failed before it was deferred.
type Block struct {
	Origin  Origin
	Failure Failure
	Release *Release
}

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
	if b.Release != nil {
		number(headerRelease, b.Release.Offset)
		number(headerHeld, int64(b.Release.Held))
		return hs
	}
	if f.Cause != "" {
		number(headerAttempt, int64(f.Attempts))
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

// Split parts the headers of a side-topic record into the record's own and
// its block. The block starts at the last version header, so a record's own
// headers may have any names. Errors never quote a header's value.
func Split(hs []Header) (own []Header, b Block, err error) {
	at := len(hs) - 1
	for at >= 0 && hs[at].Key != headerVersion {
		at--
	}
	if at < 0 {
		return nil, Block{}, ErrNoBlock
	}
	p := parser{block: hs[at:]}
	switch v := p.number(headerVersion, 16); {
	case v > version:
		return nil, Block{}, fmt.Errorf("%w (format %d)", ErrNewerFormat, v)
	case v != version:
		p.fail(headerVersion)
	case p.has(headerRelease):
		b.Release = &Release{Offset: p.number(headerRelease, 63), Held: int(p.number(headerHeld, 32))}
	default:
		b.Origin = p.origin()
		if p.has(headerAttempt) {
			b.Failure = p.failure()
		}
	}
	if p.err != nil {
		return nil, Block{}, p.err
	}
	if at > 0 {
		own = hs[:at:at]
	}
	return own, b, nil
}

// A parser reads the fields of one block and keeps the first error.
type parser struct {
	block []Header
	err   error
}

func (p *parser) fail(key string) {
	if p.err == nil {
		p.err = fmt.Errorf("its %s header is missing or malformed", key)
	}
}

func (p *parser) index(key string) int {
	return slices.IndexFunc(p.block, func(h Header) bool { return h.Key == key })
}

func (p *parser) has(key string) bool { return p.index(key) >= 0 }

func (p *parser) value(key string) []byte {
	i := p.index(key)
	if i < 0 {
		p.fail(key)
		return nil
	}
	return p.block[i].Value
}

// number reads a header as a signed integer of the given size that is not
// negative.
func (p *parser) number(key string, bits int) int64 {
	n, err := strconv.ParseInt(string(p.value(key)), 10, bits)
	if err != nil || n < 0 {
		p.fail(key)
	}
	return n
}

func (p *parser) time(key string) time.Time {
	t, err := time.Parse(timeLayout, string(p.value(key)))
	if err != nil {
		p.fail(key)
	}
	return t
}

func (p *parser) origin() Origin {
	topic, rest, _ := strings.Cut(string(p.value(headerOrigin)), "/")
	partitionText, offsetText, _ := strings.Cut(rest, "/")
	partition, partitionErr := strconv.ParseInt(partitionText, 10, 32)
	offset, offsetErr := strconv.ParseInt(offsetText, 10, 64)
	if topic == "" || len(topic) > maxTopicName || partitionErr != nil || offsetErr != nil || partition < 0 || offset < 0 {
		p.fail(headerOrigin)
	}
	timestamp, err := strconv.ParseInt(string(p.value(headerTimestamp)), 10, 64)
	if err != nil {
		p.fail(headerTimestamp)
	}
	o := Origin{Topic: topic, Partition: int32(partition), Offset: offset, Timestamp: timestamp}
	if p.has(headerScheduled) {
		o.Due = p.time(headerScheduled).UnixMilli()
	}
	return o
}

func (p *parser) failure() Failure {
	f := Failure{
		Attempts: int(p.number(headerAttempt, 32)),
		First:    p.time(headerFirstFailure),
		Cause:    Cause(p.value(headerCause)),
		Error:    string(p.value(headerError)),
	}
	if !slices.Contains([]Cause{CauseError, CausePermanent, CauseOutage, CauseUnavailable}, f.Cause) {
		p.fail(headerCause)
	}
	if p.has(headerDue) {
		f.Due = p.time(headerDue)
		var err error
		if f.Backoff, err = time.ParseDuration(string(p.value(headerBackoff))); err != nil || f.Backoff < 0 {
			p.fail(headerBackoff)
		}
	}
	return f
}
