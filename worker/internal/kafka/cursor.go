package kafka

import (
	"fmt"
	"slices"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A Cursor reads the committed records of one topic-partition, fetching ahead
// of its reader. It is not safe for concurrent use.
type Cursor struct {
	fetcher   *fetcher
	topic     string
	topicID   [16]byte
	partition int32
	notify    func()

	feed
	decoder
}

// An OutOfRangeError says that an offset lies outside its log.
type OutOfRangeError struct {
	Topic              string
	Offset, Start, End int64
}

func (e *OutOfRangeError) Error() string {
	return fmt.Sprintf("offset %d is outside %s, which runs from %d to %d", e.Offset, e.Topic, e.Start, e.End)
}

// Open returns a cursor on a topic that [Cluster.Load] has found. notify is
// called when Read may have something new to return; it must not block.
func (c *Cluster) Open(topic string, id [16]byte, partition int32, notify func()) *Cursor {
	f := &c.fetcher
	cursor := &Cursor{fetcher: f, topic: topic, topicID: id, partition: partition, notify: notify, decoder: decoder{position: -1}}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursors = append(f.cursors, cursor)
	return cursor
}

// Close stops the cursor's fetches.
func (c *Cursor) Close() {
	c.closeBatch()
	f := c.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursors = slices.DeleteFunc(f.cursors, func(d *Cursor) bool { return d == c })
	c.at, c.to, c.chunks = -1, -1, nil
}

// Read returns the next run from r.From on, or ok false if none has arrived.
// It never blocks, and fetches about maxBytes ahead or, if grows is set, as much
// as the worker's pace calls for. The run's Records slice is valid until the
// next Read; the bytes that it points to stay valid.
//
// An error is an [*OutOfRangeError], a [*BatchError], or a refusal by the broker
// that lasts until a later fetch succeeds.
func (c *Cursor) Read(r core.Read, maxBytes int, grows bool) (run core.Run, ok bool, err error) {
	clear(c.records)
	c.records = c.records[:0]
	for {
		if r.From != c.position || len(c.current.data) == 0 {
			if err := c.advance(r, maxBytes, grows); err != nil || len(c.current.data) == 0 {
				return core.Run{}, false, err
			}
		}
		// After a seek forward, a whole chunk can lie below the position.
		if run, err = c.decode(swollenFactor * maxBytes); err != nil || run.Next > r.From {
			return run, err == nil, err
		}
	}
}

// advance moves to r.From, and takes the next chunk if the last is used up.
func (c *Cursor) advance(r core.Read, maxBytes int, grows bool) error {
	f := c.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	wanted, at := c.wants(), c.at
	if c.position < 0 || r.From < c.position || r.From > c.at {
		c.at, c.behind, c.err = r.From, true, nil
		c.current, c.chunks, c.buffered = chunk{}, nil, 0
		c.closeBatch()
	}
	if c.at >= c.to && c.at < r.To {
		c.behind = true
	}
	c.position, c.to, c.maxBytes, c.grows = r.From, r.To, min(maxBytes, maxResponseBytes), grows
	if len(c.current.data) == 0 && c.taken > 0 {
		if c.grows {
			f.pace.add(time.Now(), c.taken)
		}
		c.taken = 0
	}
	if len(c.current.data) == 0 && len(c.chunks) > 0 {
		c.current, c.chunks[0] = c.chunks[0], chunk{}
		c.chunks = c.chunks[1:]
		c.taken = c.current.memory()
		c.buffered -= c.taken
	}
	if c.wants() && (!wanted || c.at != at) {
		f.dispatch()
	}
	if len(c.current.data) == 0 {
		c.current = chunk{} // an empty slice still keeps its buffer alive
		return c.err
	}
	return nil
}
