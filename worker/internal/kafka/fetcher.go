package kafka

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxResponseBytes is small so that a backlog arrives one partition at a time,
// and its records can keep the response's buffer as their own.
const maxResponseBytes = 1 << 20

// maxBacklogs is how many cursors that are behind one request asks for. That many
// fill a response, and each further one would only cost both sides time.
const maxBacklogs = 32

// A broker answers the fetches of a connection in turn, so a long poll would
// hold up a read of records that are already there. Each broker therefore has
// two lanes: a long poll for the cursors at the end of their logs, and a quick
// lane for every cursor that the long poll in flight does not cover.
type laneKind int

const (
	quickLane laneKind = iota
	pollLane
)

var laneWait = [...]time.Duration{quickLane: 10 * time.Millisecond, pollLane: time.Second}

type lane struct {
	broker int32
	kind   laneKind
}

// A fetcher fills the buffers of all cursors with undecoded batches.
//
// It makes its own fetch requests, in place of franz-go's consumer, because
// the worker needs what that hides: the position after a fetch that had no
// records, a pause that drops and delays nothing, and batches that stay
// compressed until there is room for them.
type fetcher struct {
	cluster      *Cluster
	decompressor kgo.Decompressor
	spare        atomic.Int64  // bytes for whole swollen batches
	swollen      chan struct{} // a semaphore for decoding what may be a swollen batch

	mu      sync.Mutex
	cursors []*Cursor
	busy    map[lane]int // the most that its first part may bring
	pace    pace
	serial  uint64 // counts deliveries
	closed  bool
}

// A feed is the part of a cursor that the fetcher's mutex guards.
type feed struct {
	at, to   int64 // fetch from at while it is below to
	maxBytes int
	grows    bool // its fetches may, past maxBytes
	chunks   []chunk
	buffered int
	taken    int // bytes of the chunk being decoded
	err      error

	behind   bool     // records are known or likely to be waiting
	inFlight [2]int64 // by lane, the offset being fetched plus one, or zero
	served   uint64   // the serial of its last delivery
	failures int
	resting  bool // after a failure
}

// A part is one cursor's share of a request.
type part struct {
	cursor   *Cursor
	offset   int64
	epoch    int32
	maxBytes int
	served   uint64
}

func (f *fetcher) init(c *Cluster) {
	f.cluster, f.busy = c, map[lane]int{}
	f.decompressor = c.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	f.spare.Store(int64(c.opts.SpareBytes))
	f.swollen = make(chan struct{}, swollenAtOnce)
}

func (f *fetcher) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
}

func (f *fetcher) kick() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dispatch()
}

// wants stops at half of maxBytes, since a fetch of whole batches often falls
// just short of it and would be followed by a second as large.
func (fd *feed) wants() bool { return fd.at < fd.to && fd.buffered < fd.maxBytes/2 && !fd.resting }

// dispatch starts a request on each idle lane that has cursors to serve.
func (f *fetcher) dispatch() {
	if f.closed {
		return
	}
	var requests map[lane][]part
	held := 0
	for _, bytes := range f.busy {
		held += bytes
	}
	for _, c := range f.cursors {
		if held += c.buffered + c.taken; !c.wants() {
			continue
		}
		l, ok := f.cluster.topology.leader(c.topic, c.partition)
		if !ok {
			Signal(f.cluster.topology.stale)
			continue
		}
		to := lane{l.broker, pollLane}
		if c.behind || f.busy[to] > 0 {
			to.kind = quickLane
			if c.inFlight[pollLane] == c.at+1 && !c.behind {
				continue
			}
		}
		if f.busy[to] > 0 {
			continue
		}
		if requests == nil {
			requests = map[lane][]part{}
		}
		requests[to] = append(requests[to], part{c, c.at, l.epoch, c.maxBytes, c.served})
	}
	for to, parts := range requests {
		// A broker fills its answer in the order asked, so the longest unserved go first.
		slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.served, b.served) })
		backlogs, asked := 0, make(map[topicPartition]bool, len(parts))
		parts = slices.DeleteFunc(parts, func(p part) bool {
			// An answer names only its partition, so a second cursor on one waits its turn.
			name := topicPartition{topic: p.cursor.topic, partition: p.cursor.partition}
			if asked[name] {
				return true
			}
			asked[name] = true
			if p.cursor.behind {
				if backlogs++; backlogs > maxBacklogs {
					return true
				}
			}
			p.cursor.inFlight[to.kind] = p.offset + 1
			return false
		})
		if first := &parts[0]; first.cursor.grows && held < f.cluster.opts.SpareBytes {
			first.maxBytes = max(first.maxBytes, min(f.pace.recent(time.Now()), f.cluster.opts.SpareBytes/2))
			held += first.maxBytes
		}
		f.busy[to] = parts[0].maxBytes
		f.cluster.tasks.Go(func() { f.fetch(to, parts) })
	}
}

type topicPartition struct {
	topic     string
	id        [16]byte
	partition int32
}

func (f *fetcher) fetch(to lane, parts []part) {
	client := f.cluster.client
	if to.kind == pollLane {
		client = f.cluster.poller
	}
	answers := make(map[topicPartition]*kmsg.FetchResponseTopicPartition, len(parts))
	var total int
	var byID bool
	raw, err := client.Broker(int(to.broker)).Request(f.cluster.ctx, fetchRequest(parts, laneWait[to.kind]))
	if err == nil {
		resp := raw.(*kmsg.FetchResponse)
		err, byID = kerr.ErrorForCode(resp.ErrorCode), resp.Version >= 13
		for _, t := range resp.Topics {
			for i := range t.Partitions {
				answers[topicPartition{t.Topic, t.TopicID, t.Partitions[i].Partition}] = &t.Partitions[i]
				total += len(t.Partitions[i].RecordBatches)
			}
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range parts {
		c := p.cursor
		c.inFlight[to.kind] = 0
		name := topicPartition{topic: c.topic, partition: c.partition}
		if byID {
			name = topicPartition{id: c.topicID, partition: c.partition}
		}
		switch answer := answers[name]; {
		case c.at != p.offset || c.resting: // it has moved, or the other lane was first
		case err != nil:
			f.rest(c, err)
		case answer == nil: // the client is being throttled
			c.behind = false
		case answer.ErrorCode != 0:
			f.rest(c, kerr.ErrorForCode(answer.ErrorCode))
		default:
			f.deliver(c, answer, total)
		}
	}
	delete(f.busy, to)
	f.dispatch()
}

func fetchRequest(parts []part, wait time.Duration) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(wait.Milliseconds()), 1, int32(max(maxResponseBytes, parts[0].maxBytes))
	req.IsolationLevel, req.SessionEpoch = 1, -1 // read_committed, with no fetch session
	for _, p := range parts {
		c := p.cursor
		i := slices.IndexFunc(req.Topics, func(t kmsg.FetchRequestTopic) bool { return t.Topic == c.topic && t.TopicID == c.topicID })
		if i < 0 {
			i, req.Topics = len(req.Topics), append(req.Topics, kmsg.FetchRequestTopic{Topic: c.topic, TopicID: c.topicID})
		}
		rp := kmsg.NewFetchRequestTopicPartition()
		rp.Partition, rp.FetchOffset, rp.CurrentLeaderEpoch, rp.PartitionMaxBytes = c.partition, p.offset, p.epoch, int32(p.maxBytes)
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, rp)
	}
	return req
}

// deliver buffers a cursor's part of a response that had total bytes of batches.
func (f *fetcher) deliver(c *Cursor, answer *kmsg.FetchResponseTopicPartition, total int) {
	data, next := wholeBatches(answer.RecordBatches)
	if c.failures > 0 {
		c.failures, c.err = 0, nil
		c.notify()
	}
	if next > c.at {
		// A small part must not keep a large response alive.
		if len(data) < total/2 {
			data = bytes.Clone(data)
		}
		ch := chunk{data, answer.AbortedTransactions}
		f.serial++
		c.chunks, c.at, c.served = append(c.chunks, ch), next, f.serial
		c.buffered += ch.memory()
		c.notify()
	}
	c.behind = total > 0 && c.at < answer.LastStableOffset
}

// rest pauses a cursor after a failed fetch, and finds out what to make of it.
func (f *fetcher) rest(c *Cursor, cause error) {
	if f.closed || f.cluster.ctx.Err() != nil {
		return
	}
	Signal(f.cluster.topology.stale)
	c.resting, c.behind = true, true
	c.failures++
	offset, failures := c.at, c.failures
	f.cluster.tasks.Go(func() {
		err := f.diagnose(c, offset, cause, failures)
		f.mu.Lock()
		if c.at == offset && err != nil {
			c.err = err
			c.notify()
		}
		f.mu.Unlock()

		Sleep(f.cluster.ctx, Backoff(failures+2))
		f.mu.Lock()
		defer f.mu.Unlock()
		c.resting = false
		f.dispatch()
	})
}

// diagnose returns the error that a cursor's reader should see, if any.
func (f *fetcher) diagnose(c *Cursor, offset int64, cause error, failures int) error {
	code, fromBroker := errors.AsType[*kerr.Error](cause)
	switch {
	case errors.Is(cause, kerr.OffsetOutOfRange):
		if start, end, err := f.cluster.bounds(f.cluster.ctx, c.topic, c.partition); err == nil && (offset < start || offset > end) {
			return &OutOfRangeError{Topic: c.topic, Offset: offset, Start: start, End: end}
		}
	case errors.Is(cause, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("no right to read %s; grant Read on it", c.topic)
	case errors.Is(cause, kerr.SaslAuthenticationFailed): // as while a secret is being rotated
	case fromBroker && !code.Retriable:
		return fmt.Errorf("the broker refuses to serve %s at offset %d; see its log: %w", c.topic, offset, cause)
	}
	if failures > 3 { // a change of leader takes a few
		f.cluster.log.Warn("cannot fetch; trying again", fmt.Errorf("%s/%d: %w", c.topic, c.partition, cause))
	}
	return nil
}
