package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

const (
	// A checkpoint takes no further partition once its writes pass this size.
	maxCheckpointBytes = 8 << 20
	// checkpointGap is the least time from one checkpoint's start to the next's.
	checkpointGap = 5 * time.Millisecond
	// refusedPause is the wait before a checkpoint that Kafka refuses outright is
	// tried again, in case an operator has removed the cause.
	refusedPause = 5 * time.Second
)

// An Owner is the state of one partition, as the Checkpointer sees it.
type Owner interface {
	// Snapshot is [core.Partition.Snapshot], and nil once the state is dropped.
	Snapshot() *core.Checkpoint
	// Live reports whether the worker has owned the partition, and kept this
	// state, without a break since it was recovered.
	Live() bool
	// Acked is [core.Partition.Acked].
	Acked(cp *core.Checkpoint, written []int64)
	// Refused says that Kafka will not take the snapshot until an operator acts.
	Refused(cause error)
	// Unknown says that the state must be dropped: the snapshot may or may not be
	// durable, or the group has evicted the worker.
	Unknown(cause error)
}

// A Seat is an owner's place at the Checkpointer.
type Seat struct {
	Owner     Owner
	Names     retrytopics.Names
	Partition int32
	// Plain says that the partition writes nothing and needs no transaction.
	Plain bool

	queued atomic.Bool // or resting

	// Only the Checkpointer's goroutine uses these.
	alone    bool // it may be what made a checkpoint fail
	failures int
	gathered uint64 // the last gathering that took it
	topics   map[core.Log]string
}

func (s *Seat) topic(log core.Log) string {
	name, ok := s.topics[log]
	if !ok {
		if s.topics == nil {
			s.topics = map[core.Log]string{}
		}
		name = log.Topic(s.Names)
		s.topics[log] = name
	}
	return name
}

// A Checkpointer makes the snapshots of a worker's partitions durable, many in
// one transaction and one transaction at a time. A nil one makes none.
type Checkpointer struct {
	group    *Group
	producer producer
	purger   purger
	wake     chan struct{}

	mu    sync.Mutex
	queue []*Seat

	gatherings   uint64
	done, failed atomic.Int64
	last         atomic.Value // the time.Time of the last success
}

// A share is one seat's part of a checkpoint.
type share struct {
	*Seat
	*core.Checkpoint
	written []int64
	err     error // set if the checkpoint failed on this share
}

// NewCheckpointer returns a running Checkpointer, which stops with the
// cluster. maxBatchBytes gives the max.message.bytes of a side topic; if it is
// nil, all seats must be plain.
func (g *Group) NewCheckpointer(ctx context.Context, maxBatchBytes func(topic string) int32) (*Checkpointer, error) {
	c := g.cluster
	cp := &Checkpointer{group: g, wake: make(chan struct{}, 1)}
	cp.producer.init(c, maxBatchBytes)
	cp.purger.init(c)
	if maxBatchBytes != nil {
		if err := cp.producer.start(ctx); err != nil {
			return nil, err
		}
		c.tasks.Go(cp.purger.run)
	}
	c.tasks.Go(cp.run)
	return cp, nil
}

// Counts returns how many checkpoints have succeeded and failed, and when one
// last succeeded.
func (cp *Checkpointer) Counts() (done, failed int64, last time.Time) {
	if cp == nil {
		return 0, 0, last
	}
	last, _ = cp.last.Load().(time.Time)
	return cp.done.Load(), cp.failed.Load(), last
}

// Request asks for a checkpoint of each seat soon. It does not block.
func (cp *Checkpointer) Request(seats ...*Seat) {
	if cp == nil {
		return
	}
	var fresh []*Seat
	for _, s := range seats {
		if !s.queued.Load() && !s.queued.Swap(true) {
			fresh = append(fresh, s)
		}
	}
	if len(fresh) > 0 {
		cp.enqueue(fresh...)
	}
}

func (cp *Checkpointer) enqueue(seats ...*Seat) {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	cp.queue = append(cp.queue, seats...)
	Signal(cp.wake)
}

func (cp *Checkpointer) run() {
	ctx := cp.group.cluster.ctx
	defer cp.producer.close()
	for failures := 0; ctx.Err() == nil; {
		shares := cp.gather()
		if len(shares) == 0 {
			select {
			case <-ctx.Done():
			case <-cp.wake:
			}
			continue
		}
		began := time.Now()
		err := cp.commit(ctx, shares)
		if ctx.Err() != nil {
			return
		}
		cp.settle(shares, err, time.Since(began))
		if err == nil {
			failures = 0
			Sleep(ctx, checkpointGap-time.Since(began))
		} else {
			Sleep(ctx, Backoff(failures))
			failures++
		}
	}
}

// gather takes snapshots from the front of the queue for one checkpoint.
func (cp *Checkpointer) gather() (shares []*share) {
	cp.mu.Lock()
	queue := cp.queue
	cp.queue = nil
	cp.mu.Unlock()

	bytes := 0
	cp.gatherings++
	queue = slices.DeleteFunc(queue, func(s *Seat) bool {
		if len(shares) > 0 && (bytes >= maxCheckpointBytes || s.alone || shares[0].alone || s.Plain != shares[0].Plain) {
			return false
		}
		s.queued.Store(false)
		if s.gathered == cp.gatherings { // a request raced with the end of its rest
			return true
		}
		s.gathered = cp.gatherings
		if snapshot := s.Owner.Snapshot(); snapshot != nil {
			shares = append(shares, &share{Seat: s, Checkpoint: snapshot})
			bytes += snapshot.Bytes
		}
		return true
	})

	cp.mu.Lock()
	defer cp.mu.Unlock()
	cp.queue = append(queue, cp.queue...)
	return shares
}

func (cp *Checkpointer) commit(ctx context.Context, shares []*share) error {
	if shares[0].Plain {
		return cp.group.commitPlain(ctx, shares)
	}
	return cp.producer.transact(ctx, cp.group, shares)
}

// settle tells each owner how its checkpoint went, and arranges any retry.
func (cp *Checkpointer) settle(shares []*share, err error, took time.Duration) {
	if err == nil {
		cp.done.Add(1)
		cp.last.Store(time.Now())
	} else {
		cp.failed.Add(1)
		if !errors.Is(err, errNotOwner) {
			cp.group.cluster.log.Warn("checkpoint failed; trying again", err)
		}
	}
	for _, s := range shares {
		switch {
		case err == nil:
			s.alone, s.failures = false, 0
			cp.purger.note(s)
			s.Owner.Acked(s.Checkpoint, s.written)
		case errors.Is(err, errUnknownOutcome), errors.Is(err, kerr.UnknownMemberID):
			// An evicted worker can never commit this state, and a drain that kept
			// trying would keep it from joining again.
			s.Owner.Unknown(err)
		case s.err == nil:
			cp.Request(s.Seat)
		case len(shares) > 1:
			// One bad write can fail its neighbours. Trying each by itself finds it.
			s.alone = true
			cp.Request(s.Seat)
		default:
			s.alone = true
			s.failures++
			// The other partitions get at least as much time as this one wastes.
			pause := max(Backoff(s.failures), took)
			cause := explainRefusal(s.err)
			if errors.Is(s.err, context.DeadlineExceeded) && s.failures >= 3 && s.Bytes > 1<<20 {
				cause = fmt.Errorf("a checkpoint of %d MiB keeps timing out; check the brokers, the network and the producer's quota, "+
					"or restart with a lower MaxBufferedBytes (--max-buffered-bytes): %w", s.Bytes>>20, s.err)
			}
			if cause != nil {
				s.Owner.Refused(cause)
				pause = max(pause, refusedPause)
			}
			cp.rest(s.Seat, pause)
		}
	}
}

// rest keeps a seat out of the queue for a while.
func (cp *Checkpointer) rest(s *Seat, pause time.Duration) {
	s.queued.Store(true)
	cp.mu.Lock()
	cp.queue = slices.DeleteFunc(cp.queue, func(q *Seat) bool { return q == s })
	cp.mu.Unlock()
	c := cp.group.cluster
	c.tasks.Go(func() {
		if Sleep(c.ctx, pause) {
			cp.enqueue(s)
		}
	})
}
