package contestants

import (
	"context"
	"hash/maphash"
	"runtime"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/bench/internal/pass"
)

func newFranzClient(spec pass.Spec) (*kgo.Client, error) {
	return kgo.NewClient(
		kgo.SeedBrokers(spec.Brokers...),
		kgo.ConsumerGroup(spec.Group),
		kgo.ConsumeTopics(spec.Topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(commitInterval),
	)
}

// consumeBare is the floor: one goroutine that polls, calls and marks.
func consumeBare(ctx context.Context, spec pass.Spec, h *pass.Handler) error {
	client, err := newFranzClient(spec)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return unlessStopped(ctx, err)
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			for _, r := range p.Records {
				if !handleInPlace(ctx, h, r.Partition, r.Value) {
					return
				}
			}
			markAll(client, p.Records)
		})
	}
}

func markAll(client *kgo.Client, records []*kgo.Record) {
	if len(records) > 0 {
		client.MarkCommitRecords(records[len(records)-1])
	}
}

const (
	laneDepth    = 128
	unmarkedRuns = 1024
)

// A run is the records that one poll gave for one partition.
type run struct {
	records []*kgo.Record
	pending sync.WaitGroup
}

type laneItem struct {
	record *kgo.Record
	run    *run
}

// consumeLanes hashes each key to one of a fixed number of goroutines. Polling
// does not wait for the calls, and partitions are dealt out side by side, so
// only a full lane holds anything up.
func consumeLanes(parent context.Context, spec pass.Spec, h *pass.Handler) error {
	client, err := newFranzClient(spec)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, stop := context.WithCancel(parent)

	var running sync.WaitGroup
	lanes := make([]chan laneItem, max(spec.Concurrency, runtime.GOMAXPROCS(0)))
	for i := range lanes {
		lanes[i] = make(chan laneItem, laneDepth)
		running.Go(func() {
			for item := range lanes[i] {
				handleInPlace(ctx, h, item.record.Partition, item.record.Value)
				item.run.pending.Done()
			}
		})
	}
	unmarked := make(chan *run, unmarkedRuns)
	running.Go(func() {
		for r := range unmarked {
			if r.pending.Wait(); ctx.Err() == nil {
				markAll(client, r.records)
			}
		}
	})
	defer func() {
		stop()
		for _, lane := range lanes {
			close(lane)
		}
		close(unmarked)
		running.Wait()
	}()

	seed := maphash.MakeSeed()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return unlessStopped(ctx, err)
		}
		var dealing sync.WaitGroup
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			r := &run{records: p.Records}
			r.pending.Add(len(r.records))
			dealing.Go(func() {
				for _, record := range r.records {
					lanes[maphash.Bytes(seed, record.Key)%uint64(len(lanes))] <- laneItem{record, r}
				}
			})
			unmarked <- r
		})
		dealing.Wait()
	}
}
