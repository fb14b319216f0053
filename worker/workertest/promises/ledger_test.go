package promises_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

func ExampleLedger() {
	first := promises.Position{Topic: "orders", Offset: 0}
	second := promises.Position{Topic: "orders", Offset: 1}

	ledger := promises.NewLedger()
	ledger.Produced(first, []byte("alice"))
	ledger.Produced(second, []byte("alice"))
	ledger.Start(first, 1).End(errors.New("card declined"))
	ledger.Start(second, 1).End(nil)

	fmt.Println(ledger.Check())
	// Output:
	// nothing lost: 1 found: orders/0/0 never finished
	// key order: 1 found: orders/0/1 started before orders/0/0 was finished
}

func TestWatchNotesPanicsAndCancelledCalls(t *testing.T) {
	t.Parallel()
	l := promises.NewLedger(worker.Route{Topic: "orders", Retry: retrytopics.List().WithImmediate(1)})
	l.Produced(promises.Position{Topic: "orders"}, nil)
	handle := func(ctx context.Context, attempt int, h worker.HandlerFunc) error {
		return l.Watch(h).Handle(ctx, &worker.Record{Topic: "orders", Attempt: attempt})
	}
	obey := func(ctx context.Context, _ *worker.Record) error { return ctx.Err() }

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := handle(cancelled, 1, obey); !errors.Is(err, context.Canceled) {
		t.Errorf("the handler's error came back as %v", err)
	}
	func() {
		defer func() {
			if got := recover(); got != "boom" {
				t.Errorf("the panic came back as %v", got)
			}
		}()
		_ = handle(t.Context(), 1, func(context.Context, *worker.Record) error { panic("boom") })
	}()
	if l.Check(promises.NothingLost) == nil {
		t.Error("a panic counted as a success")
	}
	if err := handle(t.Context(), 2, obey); err != nil {
		t.Errorf("a success came back as %v", err)
	}

	if err := l.Check(); err != nil {
		t.Error(err)
	}
	if got, want := l.Totals(), (promises.Totals{Produced: 1, Finished: 1, Calls: 3, Failures: 2}); got != want {
		t.Errorf("totals are %+v, want %+v", got, want)
	}
}

func TestOrigin(t *testing.T) {
	t.Parallel()
	withBlock := func(b retrytopics.Block) *kgo.Record {
		r := new(kgo.Record)
		for _, h := range b.Append(nil) {
			r.Headers = append(r.Headers, kgo.RecordHeader(h))
		}
		return r
	}
	got, err := promises.Origin(withBlock(retrytopics.Block{Origin: retrytopics.Origin{Topic: "orders", Partition: 3, Offset: 7}}))
	if err != nil || got.String() != "orders/3/7" {
		t.Errorf("a copy's origin is %v, %v", got, err)
	}
	if _, err := promises.Origin(new(kgo.Record)); !errors.Is(err, retrytopics.ErrNoBlock) {
		t.Errorf("a foreign record gave %v", err)
	}
	if _, err := promises.Origin(withBlock(retrytopics.Block{Release: new(retrytopics.Release)})); err == nil {
		t.Error("a release marker has an origin")
	}
}

// Not parallel, since it weighs the heap.
func TestOneLossAmongAMillionRecords(t *testing.T) {
	const partitions, each = 4, 250_000
	heap := func() int64 {
		runtime.GC()
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before := heap()
	l := promises.NewLedger()
	lost := promises.Position{Topic: "orders", Partition: 2, Offset: each - 1}
	var wg sync.WaitGroup
	for p := range int32(partitions) {
		wg.Go(func() {
			var key []byte
			for offset := range int64(each) {
				at := promises.Position{Topic: "orders", Partition: p, Offset: offset}
				key = strconv.AppendInt(key[:0], offset%10_000, 10)
				l.Produced(at, key)
				if at != lost {
					l.Start(at, 1).End(nil)
				}
			}
		})
	}
	wg.Wait()

	if perRecord := (heap() - before) / (partitions * each); perRecord > 130 {
		t.Errorf("the ledger keeps %d bytes for each record", perRecord)
	}
	const want = "nothing lost: 1 found: orders/2/249999 never finished"
	if err := l.Check(); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
