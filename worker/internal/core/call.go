package core

import (
	"container/heap"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
)

// A Call is an unfinished record in memory. One that Next returns is the
// caller's to read until it is given to Finish.
type Call struct {
	Record            // as it stands in the source
	Started time.Time // the time given to Next

	failure *retrytopics.Failure // nil until it fails
	key     *key                 // nil if nothing has to wait for it
	next    *Call                // in the one queue that it is in

	log   Log          // where it was read
	tier  *tier        // if that was a tier, a timer log or the control log
	slot  offsets.Slot // unless that was the hold topic
	held  int64        // its offset, if that was the hold topic
	bytes int

	pinned  int64  // source.fed when it was read, while it aliases that run
	queued  uint64 // when it became ready, counted in calls
	running bool
	probe   bool
}

// WasHeld reports whether c has come from the hold topic.
func (c *Call) WasHeld() bool { return c.log == Hold }

// Attempt returns the number of the attempt that c is, from 1.
func (c *Call) Attempt() int {
	if c.failure == nil {
		return 1
	}
	return c.failure.Attempts + 1
}

// Replays returns how often an operator has replayed c's record.
func (c *Call) Replays() int {
	if c.failure == nil {
		return 0
	}
	return c.failure.Replays
}

// callPool recycles calls, and lists them for the few jobs that visit all.
type callPool struct {
	all  []*Call
	free *Call
	used int
}

func (cp *callPool) get(log Log, r *Record) *Call {
	c := cp.free
	if c == nil {
		c = new(Call)
		cp.all = append(cp.all, c)
	}
	cp.free, c.next = c.next, nil
	cp.used++
	c.Record, c.log, c.bytes = *r, log, r.memory()
	return c
}

func (cp *callPool) put(c *Call) {
	*c = Call{}
	cp.used--
	c.next, cp.free = cp.free, c
}

// A queue is a first-in, first-out list of calls.
type queue struct {
	head, tail *Call
	len        int
}

func (q *queue) push(c *Call) {
	if q.head == nil {
		q.head = c
	} else {
		q.tail.next = c
	}
	q.tail = c
	q.len++
}

func (q *queue) pushFront(c *Call) {
	if q.head == nil {
		q.tail = c
	}
	q.head, c.next = c, q.head
	q.len++
}

// pop returns nil if q is empty.
func (q *queue) pop() *Call {
	c := q.head
	if c != nil {
		q.head, c.next = c.next, nil
		q.len--
	}
	return c
}

type ordered[T any] interface{ before(T) bool }

// The unused-code linter sees no call that goes through a type parameter.
var (
	_ ordered[*Call]       = (*Call)(nil)
	_ ordered[ticket]      = ticket{}
	_ ordered[appointment] = appointment{}
)

// A minHeap keeps its least item at index 0.
type minHeap[T ordered[T]] []T

func (h minHeap[T]) Len() int           { return len(h) }
func (h minHeap[T]) Less(i, j int) bool { return h[i].before(h[j]) }
func (h minHeap[T]) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *minHeap[T]) Push(x any)        { *h = append(*h, x.(T)) }
func (h *minHeap[T]) Pop() any {
	last := len(*h) - 1
	x := (*h)[last]
	*h = (*h)[:last]
	return x
}

func (h *minHeap[T]) push(x T) { heap.Push(h, x) }
func (h *minHeap[T]) pop() T   { return heap.Pop(h).(T) }

// before orders the calls that wait in memory for their due time.
func (c *Call) before(d *Call) bool { return c.failure.Due.Before(d.failure.Due) }
