package worker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

// reader is the part of a tenure that fetches.
type reader struct {
	cursors    map[core.Log]*kafka.Cursor
	reads      []core.Read
	share      int   // the partition's, of the byte budget
	unreadable error // a refusal by the broker, for as long as it lasts
}

// A topic is one that a tenure may read.
type topic struct {
	name   string
	id     [16]byte
	needed bool // by the route as it is configured
}

func (r *route) topicsOf(stored map[core.Log]core.Stored) map[core.Log]topic {
	topics := map[core.Log]topic{}
	for log, s := range stored {
		if log != core.DLQ && !s.Missing {
			topics[log] = topic{log.Topic(r.sides.Names), s.TopicID, r.needs(log)}
		}
	}
	return topics
}

// awaits reports whether the state is waiting for records of a log.
func (t *tenure) awaits(log core.Log) bool {
	return slices.ContainsFunc(t.reads, func(r core.Read) bool { return r.Log == log })
}

// readAhead returns the bytes that a cursor may fetch before they are wanted.
// The side logs together get as much as the source.
func (t *tenure) readAhead(log core.Log) int {
	bytes := t.share / 8
	if log != core.Source {
		bytes /= len(t.topics) - 1
	}
	return min(max(bytes, 32<<10), 1<<20)
}

// listEnd answers the state's request for the end of the source.
func (t *tenure) listEnd() {
	for failures := 0; ; failures++ {
		asked := time.Now()
		end, err := t.partition.member.cluster.End(t.ctx, t.route.Topic, t.partition.number)
		if err == nil {
			t.mu.Lock()
			t.state.SourceEnd(asked, end)
			t.mu.Unlock()
			kafka.Signal(t.wake)
			return
		}
		if !kafka.Sleep(t.ctx, kafka.Backoff(failures)) {
			return
		}
		if failures > 8 {
			t.route.failures.Warn("scheduled records wait until the end of the source can be listed", err)
		}
	}
}

// read answers those of the state's reads whose records have arrived.
func (t *tenure) read() {
	t.arrived.Store(false)
	t.reads, t.unreadable = t.state.Reads(t.reads[:0]), nil
	for _, r := range t.reads {
		run, ok, err := t.cursor(r.Log).Read(r, t.readAhead(r.Log), r.Log == core.Source && !t.state.Lingering())
		if ok {
			t.state.Feed(r.Log, run)
		} else if err != nil {
			t.readFailed(r.Log, err)
		}
		if t.phase != serving || t.state.Halted() != nil {
			break
		}
	}
	if t.state.Halted() != nil {
		t.closeCursors()
	}
}

func (t *tenure) readFailed(log core.Log, err error) {
	outside, isOutside := errors.AsType[*kafka.OutOfRangeError](err)
	batch, isBatch := errors.AsType[*kafka.BatchError](err)
	switch {
	case isOutside && log == core.Source && outside.Offset < outside.Start:
		t.state.Expired(outside.Start)
	case isOutside:
		t.rebuild(err) // recovery tells what has been lost
	case isBatch && log == core.Source:
		t.state.Halt(fmt.Errorf("%w, or stop the group and give the batch up with keyrail seek --to %d", err, batch.Next))
	case isBatch:
		t.state.Halt(fmt.Errorf("%w, or delete that topic's records below offset %d", err, batch.Next))
	default:
		t.unreadable = err
	}
}

func (t *tenure) cursor(log core.Log) *kafka.Cursor {
	c := t.cursors[log]
	if c == nil {
		topic := t.topics[log]
		if log == core.Lookout {
			topic = t.topics[core.Control]
		}
		c = t.partition.member.cluster.Open(topic.name, topic.id, t.partition.number, func() {
			t.arrived.Store(true)
			kafka.Signal(t.wake)
		})
		t.cursors[log] = c
	}
	return c
}

func (t *tenure) closeCursors() {
	for _, c := range t.cursors {
		c.Close()
	}
	clear(t.cursors)
}
