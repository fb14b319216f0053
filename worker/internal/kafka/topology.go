package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	metadataInterval = 10 * time.Second
	metadataPause    = 100 * time.Millisecond // between refreshes that errors ask for
	// A broker that lags can deny a topic for a moment.
	missingPatience = 5 * time.Second
)

// topology knows the id and the leaders of each topic that has been asked for.
type topology struct {
	cluster *Cluster
	stale   chan struct{}

	mu     sync.Mutex
	topics map[string]*topic
}

// A topic is never changed once it is in the topology.
type topic struct {
	id           [16]byte
	leaders      []leader // by partition
	missingSince time.Time
}

type leader struct{ broker, epoch int32 }

func (t *topology) init(c *Cluster) {
	t.cluster, t.stale, t.topics = c, make(chan struct{}, 1), map[string]*topic{}
}

func (t *topology) get(name string) *topic {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.topics[name]
}

func (t *topology) watch() {
	c := t.cluster
	tick := time.NewTicker(metadataInterval)
	defer tick.Stop()
	for Sleep(c.ctx, metadataPause) {
		select {
		case <-c.ctx.Done():
			return
		case <-tick.C:
		case <-t.stale:
		}
		t.mu.Lock()
		names := slices.Collect(maps.Keys(t.topics))
		t.mu.Unlock()
		if len(names) == 0 {
			continue
		}
		if _, err := t.refresh(c.ctx, names); err != nil && c.ctx.Err() == nil {
			c.log.Warn("cannot refresh metadata; trying again", err)
		}
		c.fetcher.kick()
	}
}

// refresh fetches the named topics, and returns those that exist.
func (t *topology) refresh(ctx context.Context, names []string) (map[string]*topic, error) {
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, t.cluster.client)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	found := map[string]*topic{}
	for _, rt := range resp.Topics {
		if rt.Topic == nil {
			continue
		}
		name := *rt.Topic
		switch code := kerr.TypedErrorForCode(rt.ErrorCode); code {
		case nil:
			now := &topic{id: rt.TopicID, leaders: make([]leader, len(rt.Partitions))}
			for _, p := range rt.Partitions {
				if int(p.Partition) < len(now.leaders) {
					now.leaders[p.Partition] = leader{p.Leader, p.LeaderEpoch}
				}
			}
			t.topics[name], found[name] = now, now
		case kerr.UnknownTopicOrPartition:
			if was := t.topics[name]; was != nil && was.missingSince.IsZero() {
				t.topics[name] = &topic{id: was.id, leaders: was.leaders, missingSince: time.Now()}
			}
		default:
			err = fmt.Errorf("look up topic %q: %w", name, code)
		}
	}
	return found, err
}

// Watch makes the cluster keep track of topics.
func (c *Cluster) Watch(ctx context.Context, names []string) error {
	_, err := c.topology.refresh(ctx, names)
	return err
}

// Partitions returns how many partitions a topic had when it was last seen.
func (c *Cluster) Partitions(name string) int {
	if t := c.topology.get(name); t != nil {
		return len(t.leaders)
	}
	return 0
}

// Replaced reports whether the topic with this id has been deleted.
func (c *Cluster) Replaced(name string, id [16]byte) bool {
	t := c.topology.get(name)
	return t != nil && (t.id != id || !t.missingSince.IsZero() && time.Since(t.missingSince) > missingPatience)
}

// leader returns the leader of a partition, if one is known.
func (t *topology) leader(name string, partition int32) (leader, bool) {
	known := t.get(name)
	if known == nil || int(partition) >= len(known.leaders) || known.leaders[partition].broker < 0 {
		return leader{}, false
	}
	return known.leaders[partition], true
}
