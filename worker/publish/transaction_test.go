package publish_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/worker/publish"
)

func transact(t *testing.T, p *publish.Publisher, records ...publish.Record) error {
	return p.Transact(t.Context(), func(tx *publish.Tx) error { return tx.Send(t.Context(), records...) })
}

func TestTransactionIsAllOrNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, "orders", "audit")
	p := c.publisher(publish.Config{MaxBufferedBytes: 4096})
	ctx := t.Context()

	errChanged := errors.New("changed my mind")
	var leaked *publish.Tx
	expectError(t, p.Transact(ctx, func(tx *publish.Tx) error {
		leaked = tx
		must(t, tx.Send(ctx, record("orders", "rolled back")))
		return errChanged
	}), errChanged, "")
	expectError(t, leaked.Send(ctx, record("orders", "late")), nil, "is over")

	expectError(t, p.Transact(ctx, func(tx *publish.Tx) error {
		_ = tx.Send(ctx, record("orders", "before an ignored error"))
		_ = tx.Send(ctx, publish.Record{})
		return nil
	}), nil, "Topic is empty")
	expectError(t, transact(t, p, record("orders", string(make([]byte, 4096)))), nil, "split it")
	expectError(t, transact(t, p, record("orders", "beside a refused one"), record("missing", "x")), kerr.UnknownTopicOrPartition, "rolled back")

	must(t, p.Transact(ctx, func(tx *publish.Tx) error {
		r := record("orders", "a")
		must(t, tx.Send(ctx, r))
		r.Topic, r.Value[0] = "audit", 'b'
		return tx.Send(ctx, r)
	}))
	c.expectValues("orders", "a")
	c.expectValues("audit", "b")
}

func TestConcurrentTransactionsDoNotMix(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, "orders")
	p := c.publisher(publish.Config{})
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			r := record("orders", fmt.Sprint(i))
			if err := transact(t, p, r, r); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	for records := c.read("orders", 16); len(records) > 0; records = records[2:] {
		if a, b := records[0].Value, records[1].Value; string(a) != string(b) {
			t.Errorf("transaction %s is split by %s", a, b)
		}
	}
}

func TestUnknownCommitIsSaidAndThePublisherGoesOn(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, "orders")
	p := c.publisher(publish.Config{})
	c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.UnknownServerError})
	expectError(t, transact(t, p, record("orders", "in doubt")), publish.ErrCommitUnknown, "")
	must(t, transact(t, p, record("orders", "next")))
	c.expectValues("orders", "next")
}
