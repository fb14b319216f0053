package kafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A Broadcast stands in for a [Group]: it gives the worker every partition,
// from the end that it had at the start, and stores nothing in Kafka.
type Broadcast struct {
	cluster  *Cluster
	topics   []string
	assigned func(map[string][]int32)
	joined   atomic.Bool

	mu     sync.Mutex
	starts map[topicPartition]int64 // negative once it has been used
}

// NewBroadcast notes where topics end, which the cluster must be watching.
func (c *Cluster) NewBroadcast(ctx context.Context, topics []string, assigned func(map[string][]int32)) (*Broadcast, error) {
	ends, err := kadm.NewClient(c.client).ListEndOffsets(ctx, topics...)
	if err == nil {
		err = ends.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("list the ends of the topics: %w", err)
	}
	b := &Broadcast{cluster: c, topics: topics, assigned: assigned, starts: map[topicPartition]int64{}}
	ends.Each(func(end kadm.ListedOffset) {
		if t := c.topology.get(end.Topic); t != nil {
			b.starts[topicPartition{end.Topic, t.id, end.Partition}] = end.Offset
		}
	})
	return b, nil
}

// Join starts to assign the partitions, now and as they are added.
func (b *Broadcast) Join() error {
	c, known := b.cluster, map[string]int{}
	b.joined.Store(true)
	c.tasks.Go(func() {
		for alive := true; alive; alive = Sleep(c.ctx, time.Second) {
			added := map[string][]int32{}
			for _, topic := range b.topics {
				for ; known[topic] < c.Partitions(topic); known[topic]++ {
					added[topic] = append(added[topic], int32(known[topic]))
				}
			}
			if len(added) > 0 {
				b.assigned(added)
			}
		}
	})
	return nil
}

// Load returns where a partition starts. One that is new since the worker
// started is read from its beginning, and one that is rebuilt from its end.
func (b *Broadcast) Load(ctx context.Context, cfg core.Config) (map[core.Log]core.Stored, error) {
	c, name := b.cluster, cfg.Names.Source
	stored, err := c.Load(ctx, cfg)
	s := stored[core.Source]
	if err != nil || s.Missing {
		return stored, err
	}
	tp := topicPartition{name, s.TopicID, cfg.Partition}
	b.mu.Lock()
	defer b.mu.Unlock()
	if start, ok := b.starts[tp]; ok {
		if s.Committed = s.End; start >= 0 {
			s.Committed = min(start, s.End)
		}
	}
	b.starts[tp] = -1
	return map[core.Log]core.Stored{core.Source: s}, nil
}

// Refused never delivers.
func (*Broadcast) Refused() <-chan error { return nil }

// Joined reports whether records written from now on will be read.
func (b *Broadcast) Joined() bool { return b.joined.Load() }

// Leased is always true: no other worker can take a partition.
func (*Broadcast) Leased(time.Time) bool { return true }

// Leave has nobody to tell.
func (b *Broadcast) Leave(context.Context) error {
	b.joined.Store(false)
	return nil
}

// Close has nothing to release.
func (*Broadcast) Close() {}
