package publish_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/publish"
	"github.com/keyrail/keyrail/worker/workertest"
)

// All the producers write to all the keys, and one call in a thousand fails.
func TestFiftyProducersKeepTheirOrderThroughAWorker(t *testing.T) {
	t.Parallel()
	const producers, each, keys = 50, 1000, 100
	workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
		c.CreateTopic("orders", 4)
		w := c.Start(worker.Config{Routes: []worker.Route{{
			Topic: "orders", Concurrency: 8,
			Handler: worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
				if r.Offset%1000 == 0 && r.Attempt == 1 {
					return context.DeadlineExceeded
				}
				return nil
			}),
		}}})
		var all sync.WaitGroup
		for producer := range producers {
			p, err := publish.New(publish.Config{Brokers: c.Brokers(), ClientOptions: c.ClientOptions()})
			must(t, err)
			t.Cleanup(p.Abort)
			records := make([]publish.Record, each)
			for n := range records {
				records[n] = publish.Record{Topic: "orders", Key: fmt.Append(nil, n%keys), Value: fmt.Append(nil, producer, n)}
			}
			all.Go(func() {
				for batch := range slices.Chunk(records, 50) {
					if err := p.Send(t.Context(), batch...); err != nil {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		w.Wait()

		var turns [producers][keys]int
		done := 0
		for _, r := range w.Results() {
			if r.Outcome != workertest.Done {
				continue
			}
			var producer, n int
			_, err := fmt.Sscan(string(r.Record.Value), &producer, &n)
			must(t, err)
			if turn := turns[producer][n%keys]; n/keys != turn {
				t.Fatalf("record %d of producer %d came in turn %d of its key", n, producer, turn)
			}
			turns[producer][n%keys]++
			done++
		}
		if retried := w.Stats().Retried; done != producers*each || retried < producers*each/1000 {
			t.Errorf("%d records were done and %d retried", done, retried)
		}
	})
}
