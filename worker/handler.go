package worker

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

// A Handler does the work for one record. It is called from several
// goroutines at once, within the limits of its route's [Order].
//
// Returning nil finishes the record. An error or a panic retries it on the
// route's schedule and then dead-letters it; [Permanent], [RetryAfter],
// [Unavailable], [Skip] and [Defer] choose otherwise.
//
// ctx ends at the route's timeout, at the drain deadline, or when the worker
// loses the partition; it does not end when the call returns. The worker
// cannot stop a call that ignores ctx, and its key waits until it returns.
//
// An error's text goes into the headers of the record's copy, and into logs
// and spans. If an error in its chain is a [log/slog.LogValuer], logs and
// spans show that value instead, which keeps private data out of them.
type Handler interface {
	Handle(ctx context.Context, r *Record) error
}

// HandlerFunc makes a function a [Handler].
type HandlerFunc func(ctx context.Context, r *Record) error

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, r *Record) error { return f(ctx, r) }

// A Header is one header of a record. Keys may repeat.
type Header = retrytopics.Header

// A Record is a record as it stands in the source topic, on every attempt.
//
// It stays valid after the call. Key, Value and Headers share memory with the
// fetch buffer and with any retry copy: do not change their contents, and
// copy what you keep for long, or the whole buffer stays alive.
type Record struct {
	Topic     string
	Partition int32
	Offset    int64
	Timestamp time.Time
	Key       []byte // nil for a null key
	Value     []byte // nil for a tombstone
	Headers   []Header

	// Attempt starts at 1. A call that the worker cancelled, or that failed
	// during an outage, does not raise it.
	Attempt int
	// Replays is how often an operator has replayed the record from the dead
	// letters. Each replay starts Attempt at 1 again.
	Replays int
	// Due is when a delayed, scheduled or deferred record came due, and zero
	// for any other.
	Due time.Time

	emitted *emission
}

// ID names the record, the same on every attempt and on every worker: use it
// as an idempotency key. It is the keyrail-id header, which a publisher keeps
// when it sends a record again. Without one it reads
// "topic:partition:offset:timestamp"; the timestamp tells apart the records of
// a topic that was created again.
func (r *Record) ID() string {
	if id, _ := r.Header(retrytopics.ID); len(id) > 0 {
		return string(id)
	}
	b := append(make([]byte, 0, 96), r.Topic...)
	for _, n := range [...]int64{int64(r.Partition), r.Offset, r.Timestamp.UnixMilli()} {
		b = strconv.AppendInt(append(b, ':'), n, 10)
	}
	return string(b)
}

// Header returns the value of the last header named key.
func (r *Record) Header(key string) (value []byte, ok bool) {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == key {
			return h.Value, true
		}
	}
	return nil, false
}
