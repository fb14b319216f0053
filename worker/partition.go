package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

const (
	// recoveryPatience is how long a partition may fail to recover before it
	// counts as halted. It outlasts a dead worker's open transaction.
	recoveryPatience = 30 * time.Second
)

// A partition is one assignment of a source partition to this worker. Its
// goroutine builds the partition's state from Kafka and serves it, and builds
// it again whenever the two may have parted.
type partition struct {
	member *member
	route  *route
	number int32
	log    *slog.Logger

	ctx    context.Context // ends when no further state is to be built
	cancel context.CancelFunc
	before <-chan struct{} // the last assignment's done, or nil
	done   chan struct{}   // closed when all its calls, and earlier ones, have returned

	tenure atomic.Pointer[tenure] // set under mu

	mu       sync.Mutex
	limits   core.Limits
	obstacle string // to building the state
}

func newPartition(m *member, r *route, number int32, before <-chan struct{}) *partition {
	p := &partition{member: m, route: r, number: number, before: before, done: make(chan struct{})}
	p.log = m.cfg.Logger.With("topic", r.Topic, "partition", number)
	p.ctx, p.cancel = context.WithCancel(m.ctx)
	return p
}

// own is the partition's goroutine.
func (p *partition) own() {
	defer close(p.done)
	p.awaitEarlierCalls()
	for failures, since := 0, time.Now(); p.ctx.Err() == nil; failures++ {
		t, err := p.recover()
		switch {
		case t != nil:
			began := time.Now()
			t.serve()
			p.tenure.Store(nil)
			if since = time.Now(); since.Sub(began) > recoveryPatience {
				failures = 0
			}
		case p.ctx.Err() != nil:
		case errors.As(err, new(unfitError)):
			p.obstruct(err)
		case time.Since(since) > recoveryPatience:
			p.obstruct(fmt.Errorf("cannot read the partition's state from Kafka; check the brokers, and it goes on by itself: %w", err))
		case !errors.Is(err, kerr.UnstableOffsetCommit):
			p.log.Debug("cannot recover yet", "error", err)
		}
		kafka.Sleep(p.ctx, kafka.Backoff(failures))
	}
}

// awaitEarlierCalls keeps a key from having two calls in one process.
func (p *partition) awaitEarlierCalls() {
	if p.before == nil {
		return
	}
	select {
	case <-p.before:
		return
	case <-p.ctx.Done():
	case <-time.After(recoveryPatience):
		p.obstruct(errors.New("a cancelled call has not returned; make the handler obey its context, and restart the worker"))
	}
	<-p.before
}

// An unfitError says that the topics need an operator.
type unfitError struct{ error }

// recover returns a new tenure, which has yet to read its side topics.
func (p *partition) recover() (*tenure, error) {
	ctx, r, cluster, began := p.ctx, p.route, p.member.cluster, time.Now()
	stored, err := p.member.group.Load(ctx, r.coreConfig(p.number))
	if err != nil {
		return nil, err
	}
	for log, s := range stored {
		if s.Missing && r.needs(log) { // the source has grown, or a topic has been deleted
			if err := r.prepare(ctx, cluster, began); err != nil {
				return nil, unfitError{err}
			}
			return nil, fmt.Errorf("topic %s does not have the partition", log.Topic(r.sides.Names))
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.ctx.Err(); err != nil {
		return nil, err
	}
	if p.obstacle != "" {
		p.obstacle = ""
		p.log.Info("partition goes on")
	}
	t := newTenure(p, stored)
	p.tenure.Store(t)
	return t, nil
}

func (p *partition) obstruct(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if text := cause.Error(); text != p.obstacle {
		p.obstacle = text
		p.log.Error("partition halted", "cause", text)
	}
}

// stop returns the partition's last tenure, if it has one: no other follows.
func (p *partition) stop() *tenure {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancel()
	return p.tenure.Load()
}

func (p *partition) setLimits(limits core.Limits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.route.sides.Timers { // whose reserve of an eighth comes on top
		limits.Bytes = limits.Bytes / 9 * 8
	}
	p.limits = limits
	if t := p.tenure.Load(); t != nil {
		t.setLimits(limits)
	}
}

func (p *partition) stats() PartitionStats {
	if t := p.tenure.Load(); t != nil {
		return t.stats()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return PartitionStats{Partition: p.number, Recovering: p.obstacle == "", Halted: p.obstacle, Committed: -1}
}

// halted returns the cause and the cure if the partition has halted.
func (p *partition) halted() string {
	if t := p.tenure.Load(); t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.haltText()
	}
	return p.stats().Halted
}
