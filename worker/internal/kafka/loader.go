package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// loadTimeout bounds one round of requests for the partitions that are loading.
const loadTimeout = 30 * time.Second

// A loader serves all the partitions that are loading with one round of
// requests. Metadata covers whole topics, so a round for each would make a
// worker's start quadratic in its partitions.
type loader struct {
	mu      sync.Mutex
	queue   []*load
	running bool
}

type load struct {
	cfg    core.Config
	logs   []core.Log // those in stored, apart from the dead letters
	stored map[core.Log]core.Stored
	err    error
	done   chan struct{}
}

// Load returns what a partition needs to recover, and whether its dead-letter
// topic is missing. With no group in cfg.Names there are no commits.
//
// It fails with [kerr.UnstableOffsetCommit] while an earlier owner's checkpoint
// is open.
func (c *Cluster) Load(ctx context.Context, cfg core.Config) (map[core.Log]core.Stored, error) {
	var stored map[core.Log]core.Stored
	// A commit can name further logs, and then all are read again.
	for logs := []core.Log(nil); !slices.Equal(logs, core.Logs(cfg, stored)); {
		logs = core.Logs(cfg, stored)
		l := &load{cfg: cfg, logs: logs, stored: map[core.Log]core.Stored{}, done: make(chan struct{})}
		c.loader.add(c, l)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-l.done:
		}
		if l.err != nil {
			return nil, l.err
		}
		stored = l.stored
	}
	return stored, nil
}

func (ld *loader) add(c *Cluster, l *load) {
	ld.mu.Lock()
	defer ld.mu.Unlock()
	if ld.queue = append(ld.queue, l); ld.running {
		return
	}
	ld.running = true
	go func() { // which ends at once if the cluster is closed
		for loads := ld.take(); len(loads) > 0; loads = ld.take() {
			err := c.loadAll(loads)
			for _, l := range loads {
				if err != nil {
					l.err = err
				}
				close(l.done)
			}
		}
	}()
}

// take returns the waiting loads of one route, so that a topic which cannot be
// looked up fails no other route.
func (ld *loader) take() (loads []*load) {
	ld.mu.Lock()
	defer ld.mu.Unlock()
	ld.queue = slices.DeleteFunc(ld.queue, func(l *load) bool {
		same := len(loads) == 0 || l.cfg.Names == loads[0].cfg.Names
		if same {
			loads = append(loads, l)
		}
		return same
	})
	ld.running = len(loads) > 0
	return loads
}

func (l *load) at(log core.Log) topicPartition {
	return topicPartition{topic: log.Topic(l.cfg.Names), partition: l.cfg.Partition}
}

func (c *Cluster) loadAll(loads []*load) error {
	ctx, cancel := context.WithTimeout(c.ctx, loadTimeout)
	defer cancel()
	cfg, names := loads[0].cfg, map[string]bool{}
	for _, l := range loads {
		for _, log := range l.logs {
			names[l.at(log).topic] = true
		}
	}
	if cfg.DLQ {
		names[cfg.Names.DLQ()] = true
	}
	topics, err := c.topology.refresh(ctx, slices.Collect(maps.Keys(names)))
	if err != nil {
		return err
	}
	exists := func(tp topicPartition) bool {
		return topics[tp.topic] != nil && int(tp.partition) < len(topics[tp.topic].leaders)
	}
	present := partitionSet{}
	for _, l := range loads {
		for _, log := range l.logs {
			if tp := l.at(log); exists(tp) {
				present[tp.topic] = append(present[tp.topic], tp.partition)
			}
		}
	}

	var commits answers
	grouped := cfg.Names.Group != ""
	if grouped {
		if commits, err = c.stableCommits(ctx, present); err != nil {
			return err
		}
	}
	// High watermarks, not last stable offsets, and only now: a checkpoint is
	// committed before its markers are written, and its records must not be missed.
	starts, ends := c.listOffsets(ctx, present, logStart), c.listOffsets(ctx, present, highWatermark)
	for _, l := range loads {
		l.stored[core.DLQ] = core.Stored{Missing: cfg.DLQ && !exists(l.at(core.DLQ))}
		for _, log := range l.logs {
			tp, s := l.at(log), core.Stored{Committed: -1, Missing: true}
			if exists(tp) {
				commit, start, end := answer{offset: -1}, starts.of(tp), ends.of(tp)
				if grouped {
					commit = commits.of(tp)
				}
				s = core.Stored{Committed: commit.offset, Metadata: commit.metadata, TopicID: topics[tp.topic].id, Start: start.offset, End: end.offset}
				l.err = cmp.Or(l.err, commit.err, start.err, end.err)
			}
			l.stored[log] = s
		}
	}
	return nil
}
