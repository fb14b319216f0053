// Package promises checks a worker's promises from the outside.
//
// A [Ledger] is told what was produced, which calls were made, what reached
// the dead-letter topic and when something crashed. Once the run is over,
// [Ledger.Check] says which promises that history breaks. It serves keyrail's
// own tests, demo and benchmarks; to test a handler, use package workertest.
package promises

import (
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// A Position is a record's place in its source topic.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// String returns "topic/partition/offset".
func (p Position) String() string { return fmt.Sprintf("%s/%d/%d", p.Topic, p.Partition, p.Offset) }

// Origin returns the source position that a dead letter, or any other copy in
// a side topic, names in its headers.
func Origin(r *kgo.Record) (Position, error) {
	headers := make([]retrytopics.Header, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = retrytopics.Header(h)
	}
	at := Position{r.Topic, r.Partition, r.Offset}
	_, block, err := retrytopics.Split(headers)
	switch {
	case err != nil:
		return Position{}, fmt.Errorf("read the origin of %v: %w", at, err)
	case block.Release != nil:
		return Position{}, fmt.Errorf("read the origin of %v: it is a release marker", at)
	}
	return Position{block.Origin.Topic, block.Origin.Partition, block.Origin.Offset}, nil
}

// Totals counts what a ledger has been told.
type Totals struct {
	Produced    int // records
	Finished    int // produced records that succeeded, were skipped or were dead-lettered
	Calls       int // calls that have started
	Running     int // calls that have not ended
	Failures    int // calls that ended in an error other than a skip
	DeadLetters int
	Faults      int
}

// A Ledger is the history of one consumer group's run. It is safe for
// concurrent use, and keeps at most 130 bytes for a record and its call.
type Ledger struct {
	opened time.Time
	routes map[string]worker.Route

	mu           sync.Mutex
	partitions   []*partition
	partitionIDs map[topicPartition]int32
	records      []record
	calls        []call // in the order they started
	faults       []step
	now          step
	outage       bool
	totals       Totals
}

// A step numbers an event. Unlike a time, it orders any two events, also under
// a fake clock.
type step uint32

const never = ^step(0)

type topicPartition struct {
	topic  string
	number int32
}

type partition struct {
	topicPartition
	route   worker.Route
	records map[int64]int32 // by offset, into Ledger.records
	keys    map[string]int32
}

const nullKey = -1

type record struct {
	offset      int64
	partition   int32 // into Ledger.partitions
	key         int32 // the same for equal keys of a partition, or nullKey
	deadLetters int32
	produced    bool
	finished    bool
}

// NewLedger returns an empty ledger for a group that runs routes. It reads
// their Topic, Order, Retry, SideTopics and SkipFailed; a topic that is not
// among them is taken to have a route's defaults.
func NewLedger(routes ...worker.Route) *Ledger {
	l := &Ledger{
		opened:       time.Now(),
		routes:       make(map[string]worker.Route),
		partitionIDs: make(map[topicPartition]int32),
	}
	for _, r := range routes {
		l.routes[r.Topic] = r
	}
	return l
}

// Produced notes a record that the group has to handle. key is nil for a null
// key. It may be called in any order, even after the record's calls.
func (l *Ledger) Produced(at Position, key []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := l.recordAt(at)
	r := &l.records[id]
	if r.produced {
		return
	}
	r.produced = true
	l.totals.Produced++
	if r.finished {
		l.totals.Finished++
	}
	if key == nil {
		return
	}
	keys := l.partitions[r.partition].keys
	n, ok := keys[string(key)]
	if !ok {
		n = int32(len(keys))
		keys[string(key)] = n
	}
	r.key = n
}

// DeadLettered notes a dead letter of the record whose [Origin] is at. Call it
// once for each record that a read_committed reader finds in the topic.
func (l *Ledger) DeadLettered(at Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := l.recordAt(at)
	l.records[id].deadLetters++
	l.totals.DeadLetters++
	l.finish(id)
}

// Fault notes that a worker crashed, was cut off or gave up on a call. Each
// fault allows each key one rewind, and excuses the calls that are running now
// from [NoOverlap].
func (l *Ledger) Fault() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults = append(l.faults, l.tick())
	l.totals.Faults++
}

// Outage notes that the run may trip the outage guard, so that a failed
// attempt may be made again under the same number. A call that ends in
// [worker.Unavailable] implies it.
func (l *Ledger) Outage() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outage = true
}

// Totals returns the counts so far. It is cheap enough to poll.
func (l *Ledger) Totals() Totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals
}

func (l *Ledger) tick() step {
	l.now++
	return l.now
}

// recordAt returns the index of the record at a position, adding it if need be.
func (l *Ledger) recordAt(at Position) int32 {
	tp := topicPartition{at.Topic, at.Partition}
	pid, ok := l.partitionIDs[tp]
	if !ok {
		pid = int32(len(l.partitions))
		l.partitionIDs[tp] = pid
		l.partitions = append(l.partitions, &partition{
			topicPartition: tp,
			route:          l.routes[at.Topic],
			records:        make(map[int64]int32),
			keys:           make(map[string]int32),
		})
	}
	p := l.partitions[pid]
	id, ok := p.records[at.Offset]
	if !ok {
		id = int32(len(l.records))
		p.records[at.Offset] = id
		l.records = append(l.records, record{offset: at.Offset, partition: pid, key: nullKey})
	}
	return id
}

func (l *Ledger) finish(id int32) {
	r := &l.records[id]
	if r.produced && !r.finished {
		l.totals.Finished++
	}
	r.finished = true
}

func (l *Ledger) position(id int32) Position {
	r := &l.records[id]
	p := l.partitions[r.partition]
	return Position{p.topic, p.number, r.offset}
}

func (l *Ledger) route(id int32) *worker.Route { return &l.partitions[l.records[id].partition].route }
