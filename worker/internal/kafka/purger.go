package kafka

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/worker/internal/core"
)

const purgeInterval = 30 * time.Second

// A purger deletes the finished records of tiers and hold topics, which never
// expire by themselves.
type purger struct {
	cluster *Cluster

	mu      sync.Mutex
	commits map[topicPartition]core.Commit // acknowledged since the last purge
}

func (p *purger) init(c *Cluster) { p.cluster, p.commits = c, map[topicPartition]core.Commit{} }

func (p *purger) note(s *share) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range s.Commits[1:] {
		if c.Offset > 0 {
			p.commits[topicPartition{topic: s.topic(c.Log), partition: s.Partition}] = c
		}
	}
}

func (p *purger) run() {
	c := p.cluster
	for Sleep(c.ctx, purgeInterval) {
		// What a failed purge leaves goes with the next commit, within the hour.
		switch err := p.purge(c.ctx); {
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			c.log.Log(slog.LevelWarn, "finished records stay in the retry and hold topics; grant Delete on them to have them purged")
			Sleep(c.ctx, time.Hour)
		case err != nil && c.ctx.Err() == nil:
			c.log.Warn("cannot purge finished records", err)
		}
	}
}

// Purge deletes what has been finished since the last purge. What a last worker
// left would run again once the side topics' commits had expired.
func (cp *Checkpointer) Purge(ctx context.Context) {
	if cp == nil {
		return
	}
	if err := cp.purger.purge(ctx); err != nil {
		cp.group.cluster.log.Log(slog.LevelDebug, "cannot purge finished records", slog.String("error", err.Error()))
	}
}

func (p *purger) purge(ctx context.Context) error {
	p.mu.Lock()
	commits := p.commits
	p.commits = map[topicPartition]core.Commit{}
	p.mu.Unlock()
	if len(commits) == 0 {
		return nil
	}
	var upTo kadm.Offsets
	for tp, c := range commits {
		upTo.AddOffset(tp.topic, tp.partition, c.Offset, -1)
	}
	// Records are deleted by topic name, and the name may have a new topic.
	topics, err := p.cluster.topology.refresh(ctx, upTo.TopicsSet().Topics())
	if err != nil {
		return err
	}
	for tp, c := range commits {
		if commit, err := offsets.Parse(c.Offset, c.Metadata); err != nil || topics[tp.topic] == nil || topics[tp.topic].id != commit.TopicID {
			upTo.Delete(tp.topic, tp.partition)
		}
	}
	deleted, err := kadm.NewClient(p.cluster.client).DeleteRecords(ctx, upTo)
	if err != nil {
		return err
	}
	return deleted.Error()
}
