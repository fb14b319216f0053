// Package publish sends records to Kafka, each with an id by which an inbox or
// a dedup store knows its duplicates. Writes are idempotent and confirmed by
// all in-sync replicas.
package publish

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/keyrail/keyrail/retrytopics"
)

// recordOverhead is about the memory that a buffered record takes beyond its bytes.
const recordOverhead = 384

// A Publisher is safe for concurrent use. The records that one goroutine sends
// with one key are written in that order, unless one fails: those sent after
// its failure are not held back.
type Publisher struct {
	cfg     Config
	client  *kgo.Client
	limiter *rate.Limiter // nil without a rate limit
	room    *semaphore.Weighted
	tracer  *tracer // nil without a TracerProvider

	closed     atomic.Bool
	disconnect sync.Once

	lastTopic  atomic.Pointer[topicName]
	unreported atomic.Pointer[error] // the first failure that had no done func

	txnID     string
	txnTurn   *semaphore.Weighted
	txnClient *kgo.Client // guarded by txnTurn; nil until needed, and after a failure
}

// A topicName is a name that is known to be legal, without and with the prefix.
type topicName struct{ short, full string }

// An envelope is a record on its way, in one allocation.
type envelope struct {
	wire    kgo.Record
	headers [1]kgo.RecordHeader
	id      [32]byte
	cost    int64 // against the buffer
}

// New checks cfg and returns a publisher, which connects when it is first used.
func New(cfg Config) (*Publisher, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	// Without cancellation, a record whose reply is lost would outlast any timeout.
	client, err := cfg.newClient(kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return nil, err
	}
	p := &Publisher{
		cfg: cfg, client: client, room: semaphore.NewWeighted(int64(cfg.MaxBufferedBytes)),
		txnID: cfg.TransactionalIDPrefix + rand.Text(), txnTurn: semaphore.NewWeighted(1),
	}
	p.tracer = newTracer(&p.cfg)
	if cfg.RateLimit > 0 {
		// A burst of 10 ms makes up for timers that fire late.
		p.limiter = rate.NewLimiter(rate.Limit(cfg.RateLimit), 1+int(min(cfg.RateLimit/100, 1e6)))
	}
	return p, nil
}

// Ping returns nil once a broker has answered.
func (p *Publisher) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.cfg.Timeout)
	defer cancel()
	if err := p.client.Ping(ctx); err != nil {
		return fmt.Errorf("cannot reach Kafka at %s; check the address, and any TLS and SASL settings: %w", strings.Join(p.cfg.Brokers, ","), err)
	}
	return nil
}

// Send returns nil once the broker has confirmed all the records. If one is
// invalid, none is sent. If some are not confirmed the error is a
// [*BatchError]; for all or nothing, use [Publisher.Transact].
//
// If ctx ends first, the records may still be written, and their bytes must not
// be changed. To send them again with the same ids, use [Record.Prepare].
func (p *Publisher) Send(ctx context.Context, records ...Record) error {
	wires, cost, err := p.sealAll(ctx, records)
	if err != nil {
		return err
	}
	if err := p.admit(ctx, len(wires), cost); err != nil {
		p.tracer.end(err, wires...)
		return err
	}
	done := make(chan error, 1)
	go func() {
		err := write(p.client, wires)
		p.tracer.end(err, wires...)
		p.release(cost)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("stopped waiting for the broker's confirm; the records may still be written: %w", ctx.Err())
	}
}

// SendAsync buffers r and returns; ctx bounds only the wait for room and for
// the rate limit. After an error r is not sent and done is not called.
// Otherwise done gets the broker's answer, and r's bytes must not change until
// then. Calls of done run one at a time and must not block or send. If done is
// nil, the next [Publisher.Flush] or [Publisher.Close] reports a failure.
func (p *Publisher) SendAsync(ctx context.Context, r Record, done func(error)) error {
	e := new(envelope)
	if err := p.seal(ctx, &r, e); err != nil {
		return err
	}
	if err := p.admit(ctx, 1, e.cost); err != nil {
		p.tracer.end(err, &e.wire)
		return err
	}
	p.client.Produce(context.Background(), &e.wire, func(_ *kgo.Record, err error) { p.settle(e, err, done) })
	return nil
}

// Flush waits until no record is buffered.
func (p *Publisher) Flush(ctx context.Context) error {
	if err := p.client.Flush(ctx); err != nil {
		return fmt.Errorf("wait for %d buffered records: %w", p.client.BufferedProduceRecords(), err)
	}
	if err := p.unreported.Swap(nil); err != nil {
		return *err
	}
	return nil
}

// Close flushes for up to [Config.Timeout] and then calls [Publisher.Abort].
func (p *Publisher) Close() error {
	p.closed.Store(true)
	defer p.Abort()
	ctx, cancel := context.WithTimeout(context.Background(), p.cfg.Timeout)
	defer cancel()
	return p.Flush(ctx)
}

// Abort fails the records that are buffered, though some may be written already,
// and disconnects. It waits only for a transaction that is committing.
func (p *Publisher) Abort() {
	p.closed.Store(true)
	p.disconnect.Do(func() {
		p.client.Close()
		_ = p.txnTurn.Acquire(context.Background(), 1) // fails only if its context ends
		defer p.txnTurn.Release(1)
		p.dropTxnClient()
	})
}

// seal checks r, puts it in e, which is empty, and starts its span.
func (p *Publisher) seal(ctx context.Context, r *Record, e *envelope) error {
	e.wire.Headers = e.headers[:0]
	if err := r.encode(&e.wire, e.id[:0]); err != nil {
		return err
	}
	topic := p.lastTopic.Load()
	if topic == nil || topic.short != e.wire.Topic {
		topic = &topicName{e.wire.Topic, p.cfg.TopicPrefix + e.wire.Topic}
		if err := retrytopics.CheckName(topic.full); err != nil {
			return err
		}
		p.lastTopic.Store(topic)
	}
	e.wire.Topic = topic.full
	r.passContext(ctx, p.cfg.Propagator, &e.wire)
	size := sizeOf(e.wire.Key, e.wire.Value, e.wire.Headers)
	if err := checkSize(size, p.cfg.MaxRecordBytes); err != nil {
		return err
	}
	e.cost = int64(size + recordOverhead)
	p.tracer.start(ctx, &e.wire, r.Verbatim)
	return nil
}

func (p *Publisher) sealAll(ctx context.Context, records []Record) (wires []*kgo.Record, cost int64, err error) {
	envelopes := make([]envelope, len(records))
	wires = make([]*kgo.Record, len(records))
	for i := range records {
		if err := p.seal(ctx, &records[i], &envelopes[i]); err != nil {
			if len(records) > 1 {
				err = fmt.Errorf("records[%d]: %w", i, err)
			}
			p.tracer.end(err, wires[:i]...)
			return nil, 0, err
		}
		wires[i] = &envelopes[i].wire
		cost += envelopes[i].cost
	}
	return wires, cost, nil
}

// admit waits for the rate limit and takes room in the buffer, which release
// gives back. What is larger than the buffer takes all of it.
//
// franz-go could do the waiting, but a context that it is given also fails the
// records of other callers that share a batch with this caller's.
func (p *Publisher) admit(ctx context.Context, records int, cost int64) error {
	if p.closed.Load() {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.limiter != nil {
		for range records {
			if err := p.limiter.Wait(ctx); err != nil {
				return fmt.Errorf("wait for the rate limit of %v records a second: %w", p.cfg.RateLimit, err)
			}
		}
	}
	if p.room.TryAcquire(p.share(cost)) {
		return nil
	}
	if p.cfg.FailWhenFull {
		return fmt.Errorf("%w: the brokers are slow or down; try again, or raise Config.MaxBufferedBytes from %d", ErrBufferFull, p.cfg.MaxBufferedBytes)
	}
	// A flush ends the linger of batches that have no room to fill up.
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go p.client.Flush(waiting)
	if err := p.room.Acquire(ctx, p.share(cost)); err != nil {
		return fmt.Errorf("%w: stopped waiting for room: %w", ErrBufferFull, err)
	}
	return nil
}

func (p *Publisher) release(cost int64)     { p.room.Release(p.share(cost)) }
func (p *Publisher) share(cost int64) int64 { return min(cost, int64(p.cfg.MaxBufferedBytes)) }

// write sends records without lingering, and waits for their answers.
func write(client *kgo.Client, wires []*kgo.Record) error {
	results := client.ProduceSync(context.Background(), wires...)
	if results.FirstErr() == nil {
		return nil
	}
	failures := make(map[*kgo.Record]error)
	for _, result := range results {
		if result.Err != nil {
			failures[result.Record] = explain(result.Record.Topic, result.Err)
		}
	}
	errs := make([]error, len(wires))
	for i, wire := range wires {
		errs[i] = failures[wire]
	}
	return &BatchError{Errs: errs}
}

// settle ends an asynchronous send.
func (p *Publisher) settle(e *envelope, err error, done func(error)) {
	if err != nil {
		err = explain(e.wire.Topic, err)
	}
	p.tracer.end(err, &e.wire)
	p.release(e.cost)

	switch {
	case done != nil:
		done(err)
	case err != nil:
		first := err
		p.unreported.CompareAndSwap(nil, &first)
	}
}
