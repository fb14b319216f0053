package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Tx collects the records of a transaction. It is safe for concurrent use.
type Tx struct {
	publisher *Publisher

	mu    sync.Mutex
	wires []*kgo.Record
	cost  int64
	err   error // why it takes no more records
}

var errTxOver = errors.New("the transaction is over: use a Tx only inside its function")

// Transact calls fn and then writes the records that it sent to tx, all or
// none as a read_committed reader sees them. If fn returns an error or panics,
// nothing is written. Functions run side by side; their commits take turns.
//
// After an error the transaction has not committed, unless the error wraps
// [ErrCommitUnknown]. Once writing has begun, [Config.Timeout] bounds it, not ctx.
func (p *Publisher) Transact(ctx context.Context, fn func(tx *Tx) error) error {
	tx, result := &Tx{publisher: p}, errRolledBack
	defer func() { p.tracer.end(result, tx.wires...) }()
	if err := tx.run(fn); err != nil || len(tx.wires) == 0 {
		return err
	}
	result = p.commitInTurn(ctx, tx)
	return result
}

func (p *Publisher) commitInTurn(ctx context.Context, tx *Tx) error {
	if err := p.admit(ctx, len(tx.wires), tx.cost); err != nil {
		return err
	}
	defer p.release(tx.cost)
	if err := p.txnTurn.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("wait for another transaction to commit: %w", err)
	}
	defer p.txnTurn.Release(1)
	if p.closed.Load() {
		return ErrClosed
	}
	err := p.commit(tx.wires)
	if err != nil {
		// The next client has the same transactional id, so it settles whatever
		// this one leaves open.
		p.dropTxnClient()
	}
	return err
}

// Send adds copies of the records to the transaction. It does no I/O; ctx gives
// the trace context. An error fails the whole transaction, even if it is ignored.
func (tx *Tx) Send(ctx context.Context, records ...Record) error {
	wires, cost, err := tx.publisher.sealAll(ctx, records)
	tx.mu.Lock()
	defer tx.mu.Unlock()
	switch limit := tx.publisher.cfg.MaxBufferedBytes; {
	case tx.err != nil:
	case err != nil:
		tx.err = err
	case tx.cost+cost > int64(limit):
		tx.err = fmt.Errorf("the transaction needs more than %d bytes: split it, or raise Config.MaxBufferedBytes", limit)
	default:
		for _, wire := range wires {
			wire.Key, wire.Value = bytes.Clone(wire.Key), bytes.Clone(wire.Value)
			for i, h := range wire.Headers {
				wire.Headers[i].Value = bytes.Clone(h.Value)
			}
		}
		tx.wires, tx.cost = append(tx.wires, wires...), tx.cost+cost
		return nil
	}
	tx.publisher.tracer.end(tx.err, wires...)
	return tx.err
}

// run returns fn's error, or else that of a Send which fn ignored.
func (tx *Tx) run(fn func(*Tx) error) (err error) {
	defer func() {
		tx.mu.Lock()
		defer tx.mu.Unlock()
		if err == nil {
			err = tx.err
		}
		tx.err = errTxOver
	}()
	return fn(tx)
}

// commit writes the records in one transaction. The caller holds txnTurn.
func (p *Publisher) commit(wires []*kgo.Record) (err error) {
	if p.txnClient == nil {
		p.txnClient, err = p.cfg.newClient(kgo.TransactionalID(p.txnID), kgo.TransactionTimeout(p.cfg.Timeout))
		if err != nil {
			return err
		}
	}
	client := p.txnClient
	ctx, cancel := context.WithTimeout(context.Background(), p.cfg.Timeout)
	defer cancel()

	// BeginTransaction would fetch the id itself, but with no deadline.
	if _, _, err = client.ProducerID(ctx); err == nil {
		err = client.BeginTransaction()
	}
	if err != nil {
		return fmt.Errorf("begin a transaction as %s: %w", p.txnID, err)
	}

	written := make(chan error, 1)
	go func() { written <- write(client, wires) }()
	select {
	case err = <-written:
	case <-ctx.Done():
		return fmt.Errorf("transaction rolled back: the brokers did not confirm its records within %v: %w", p.cfg.Timeout, ctx.Err())
	}
	if batch, ok := errors.AsType[*BatchError](err); ok {
		err = batch.Unwrap()[0] // which of the others were confirmed means nothing
	} else {
		err = client.EndTransaction(ctx, kgo.TryCommit)
		if err == nil {
			return nil
		}
		if !errors.Is(err, kerr.OperationNotAttempted) && !errors.Is(err, kerr.TransactionAbortable) {
			return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
		}
	}
	// If the abort is lost, the broker aborts at the transaction's timeout.
	_ = client.EndTransaction(ctx, kgo.TryAbort)
	return fmt.Errorf("transaction rolled back: %w", err)
}

func (p *Publisher) dropTxnClient() {
	if p.txnClient != nil {
		p.txnClient.Close()
		p.txnClient = nil
	}
}
