package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
)

// receiptTimeout bounds how long a run that is killed holds up the readers of the
// control and dead-letter topics.
const receiptTimeout = 10 * time.Second

// ErrTakenOver means that another run has started to resolve the route's letters.
var ErrTakenOver = errors.New("another replay or skip of this route has taken over, or this one stalled for 10 s")

// A receiptWriter writes commands and their receipts. A route has one at a time.
type receiptWriter struct{ client *kgo.Client }

// receiptWriterID returns the transactional id that a route's writers share.
func receiptWriterID(n retrytopics.Names) string { return n.TransactionalPrefix() + "dlq." + n.Source }

// openReceiptWriter fences the route's last writer, and settles its transaction.
func (r Route) openReceiptWriter(ctx context.Context) (*receiptWriter, error) {
	id := receiptWriterID(r.Names)
	// The limits are the broker's to enforce: each letter has passed them once.
	client, err := kgo.NewClient(append(slices.Clone(r.Client.Opts()), kgo.TransactionalID(id), kgo.TransactionTimeout(receiptTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(1<<29), kgo.BrokerMaxWriteBytes(1<<30))...)
	if err != nil {
		return nil, err
	}
	err = persist(ctx, settling, func() error {
		_, _, err := client.ProducerID(ctx)
		return err
	})
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("start a transaction, which needs Write on the transactional id %s: %w", id, err)
	}
	return &receiptWriter{client}, nil
}

func (w *receiptWriter) close() { w.client.Close() }

// write commits all of records or none, even if ctx ends. After an error the writer
// must not be used, since franz-go might take the transactional id back.
func (w *receiptWriter) write(ctx context.Context, records []*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), receiptTimeout)
	defer cancel()
	// A request that is in flight would outlast the context.
	defer context.AfterFunc(ctx, w.close)()

	err := w.client.BeginTransaction()
	if err == nil {
		if err = w.client.ProduceSync(ctx, records...).FirstErr(); err == nil {
			err = w.commit(ctx)
		} else if !fenced(err) {
			_ = w.client.EndTransaction(ctx, kgo.TryAbort) // or it times out
		}
	}
	switch {
	case err == nil:
		return nil
	case fenced(err):
		return ErrTakenOver
	case ctx.Err() != nil:
		return fmt.Errorf("the brokers did not answer within %v, so the last letters may or may not be resolved", receiptTimeout)
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge):
		return fmt.Errorf("a letter is too large for %s: raise its max.message.bytes: %w", records[0].Topic, err)
	}
	return fmt.Errorf("write to %s and %s: %w", records[0].Topic, records[len(records)-1].Topic, err)
}

// commit asks again while the outcome is unknown, as when it meets another run's fence.
func (w *receiptWriter) commit(ctx context.Context) error {
	return poll(ctx, func() (bool, error) {
		if err := w.client.EndTransaction(ctx, kgo.TryCommit); !errors.Is(err, kerr.UnknownServerError) {
			return true, err
		}
		return false, nil
	})
}

// fenced reports whether the broker has aborted the transaction, for another
// writer or at its time-out.
func fenced(err error) bool {
	return errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch) || errors.Is(err, kerr.InvalidTxnState)
}
