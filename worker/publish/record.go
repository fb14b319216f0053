package publish

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/propagation"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/spans"
)

const (
	maxPriority = 9
	dueLayout   = "2006-01-02T15:04:05.000Z"
	// headerFraming is the most that a header's two lengths take on the wire.
	headerFraming = 10
)

// A Header is one header of a record. Keys may repeat.
type Header = retrytopics.Header

// A Record is a record to send. Only Topic is required.
type Record struct {
	Topic   string
	Key     []byte // nil for a null key
	Value   []byte // nil for a tombstone
	Headers []Header

	// ID is what a worker's Record.ID returns; a new, unique one by default.
	// Inboxes and dedup stores take a topic's records with one ID for one record.
	ID string
	// DeliverAt, or Delay from now, is when the record is due. The record is
	// written at once: it is the consumer that waits.
	DeliverAt time.Time
	Delay     time.Duration
	// Priority, from 0 to 9, chooses the topic: see [PriorityTopic].
	Priority int
	// Verbatim is for copying a record: it gets no new id and no trace context,
	// and keeps any that are in Headers. Otherwise those are replaced, so that a
	// record that borrows another's headers does not pass for its duplicate.
	Verbatim bool
}

// PriorityTopic returns the topic for a priority level: topic itself for level
// 0, and from "topic.p1" to "topic.p9" for the more urgent ones.
func PriorityTopic(topic string, level int) string {
	if level == 0 {
		return topic
	}
	return topic + ".p" + strconv.Itoa(level)
}

// Prepare returns r with its topic, id, due time and ctx's W3C trace context fixed,
// so that it is the same record however often and however late it is sent.
func (r Record) Prepare(ctx context.Context) (Record, error) {
	var wire kgo.Record
	if err := r.encode(&wire, nil); err != nil {
		return Record{}, err
	}
	r.passContext(ctx, propagation.TraceContext{}, &wire)
	if err := retrytopics.CheckName(wire.Topic); err != nil {
		return Record{}, err
	}
	out := Record{Topic: wire.Topic, Key: r.Key, Value: r.Value, Verbatim: true}
	for _, h := range wire.Headers {
		out.Headers = append(out.Headers, Header(h))
		if h.Key == retrytopics.ID {
			out.ID = string(h.Value)
		}
	}
	return out, nil
}

// CheckSize returns an error that wraps [ErrTooLarge] if the key, value and
// headers of r, a prepared record, come to more than limit bytes.
func (r Record) CheckSize(limit int) error {
	return checkSize(sizeOf(r.Key, r.Value, r.Headers), limit)
}

func sizeOf[H Header | kgo.RecordHeader](key, value []byte, headers []H) int {
	n := len(key) + len(value)
	for _, h := range headers {
		n += headerFraming + len(Header(h).Key) + len(Header(h).Value)
	}
	return n
}

func checkSize(size, limit int) error {
	if size > limit {
		return fmt.Errorf("%w: it has %d bytes with its headers, and the limit is %d: send less, or raise the limit and the topic's max.message.bytes",
			ErrTooLarge, size, limit)
	}
	return nil
}

// encode fills in wire, whose Headers it appends to. The id is built in idRoom.
func (r *Record) encode(wire *kgo.Record, idRoom []byte) error {
	switch {
	case r.Topic == "":
		return errors.New("Record.Topic is empty: name the topic")
	case r.Priority < 0 || r.Priority > maxPriority:
		return fmt.Errorf("Record.Priority is %d: use 0 to %d", r.Priority, maxPriority)
	case r.Delay != 0 && !r.DeliverAt.IsZero():
		return errors.New("Record.DeliverAt and Record.Delay are both set: use one")
	}
	wire.Topic, wire.Key, wire.Value = PriorityTopic(r.Topic, r.Priority), r.Key, r.Value
	for _, h := range r.Headers {
		wire.Headers = append(wire.Headers, kgo.RecordHeader(h))
	}

	switch {
	case r.ID != "":
		spans.Put(&wire.Headers, retrytopics.ID, append(idRoom, r.ID...))
	case !r.Verbatim:
		spans.Put(&wire.Headers, retrytopics.ID, appendNewID(idRoom))
	}

	due := r.DeliverAt
	if r.Delay != 0 {
		due = time.Now().Add(r.Delay)
	}
	if due.IsZero() {
		return nil
	}
	// Rounding up keeps the record from ever being due early.
	due = due.Add(time.Millisecond - 1).Truncate(time.Millisecond).UTC()
	if year := due.Year(); year < 0 || year > 9999 {
		return fmt.Errorf("Record.DeliverAt is in the year %d: check the unit that it was made from", year)
	}
	spans.Put(&wire.Headers, retrytopics.DeliverAt, due.AppendFormat(nil, dueLayout))
	return nil
}

// An id is 80 random bits for the process and a count, which unlike random
// bits for each record cost next to nothing to make or, compressed, to store.
var (
	idPrefix = sync.OnceValue(func() string { return rand.Text()[:16] + "-" })
	idCount  atomic.Uint64
)

func appendNewID(b []byte) []byte {
	return strconv.AppendUint(append(b, idPrefix()...), idCount.Add(1), 32)
}
