package retrytopics

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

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
	case p.has(headerCommand):
		b = p.command()
	case p.has(headerPark):
		b.Park = &Park{Offset: p.number(headerPark, 63)}
	case p.has(headerUnpark):
		b.Park = &Park{Offset: p.number(headerUnpark, 63), Lifted: true}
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

func (p *parser) command() Block {
	b := Block{Command: Command(p.value(headerCommand))}
	switch {
	case b.Command == Pause || b.Command == Drain || b.Command == Resume || b.Command == RetryNow:
	case b.Command != Replay && b.Command != Skip:
		p.fail(headerCommand)
	case p.has(headerResolved):
		for text := range strings.SplitSeq(string(p.value(headerResolved)), ",") {
			offset, err := strconv.ParseUint(text, 10, 63)
			if err != nil {
				p.fail(headerResolved)
			}
			b.Resolved = append(b.Resolved, int64(offset))
		}
	default:
		b.Origin, b.Failure = p.origin(), p.failure()
	}
	return b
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
	if p.has(headerReplays) {
		f.Replays = int(p.number(headerReplays, 32))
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
