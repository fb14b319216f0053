package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/offsets"
)

const (
	// messageHeadroom is what max.message.bytes leaves for keyrail's headers.
	messageHeadroom = 64 << 10
	// Kafka's default max.message.bytes, which any cluster allows.
	defaultMessageBytes = 1048588
)

// provide creates a side topic or brings it up to the source's size.
func (p *preparer) provide(ctx context.Context, name string) error {
	want := len(p.source.Partitions)
	t, err := p.describe(ctx, name)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return p.create(ctx, name)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("no right to use topic %q: grant Create, Read, Write, Delete and DescribeConfigs on the prefix %q, or retry in place with no side topics",
			name, p.Names.Group+".")
	case err != nil && !kerr.IsRetriable(err):
		return fmt.Errorf("look up topic %q: %w", name, err)
	case err != nil || len(t.Partitions) >= want:
		return nil
	}

	tooFew := fmt.Sprintf("topic %q has %d partitions but %q has %d", name, len(t.Partitions), p.Names.Source, want)
	if !p.inUse() {
		return fmt.Errorf("%s: give it as many, or delete it", tooFew)
	}
	grown, err := p.adm.UpdatePartitions(ctx, want, name)
	if err == nil {
		err = grown[name].Err
	}
	if err != nil && !errors.Is(err, kerr.InvalidPartitions) { // another worker was first
		return fmt.Errorf("%s: give it as many, or grant Alter on it: %w", tooFew, err)
	}
	return nil
}

// inUse reports whether keyrail has run this route before.
func (p *preparer) inUse() bool {
	for _, topic := range []string{p.Names.Source, p.Names.Hold()} {
		for _, c := range p.commits[topic] {
			if _, err := offsets.Parse(c.At, c.Metadata); err == nil {
				return true
			}
		}
	}
	return false
}

func (p *preparer) create(ctx context.Context, name string) error {
	source, err := p.configs(ctx, p.Names.Source)
	if err != nil && !errors.Is(err, errHiddenConfigs) {
		return err
	}
	retention := int64(-1)
	if name == p.Names.DLQ() && p.DLQRetention > 0 {
		retention = p.DLQRetention.Milliseconds()
	}
	configs := map[string]*string{
		"cleanup.policy":         new("delete"),
		"retention.ms":           new(strconv.FormatInt(retention, 10)),
		"retention.bytes":        new("-1"),
		"message.timestamp.type": new("CreateTime"),
	}
	// A partition that is being moved lists its old and its new replicas.
	partitions, replicas := p.source.Partitions, len(p.source.Partitions[0].Replicas)
	for _, part := range partitions {
		replicas = min(replicas, len(part.Replicas))
	}
	if v, ok := source["min.insync.replicas"]; ok {
		configs["min.insync.replicas"] = &v
	} else if replicas >= 3 { // the source's is hidden, and Kafka's default of 1 can lose writes
		configs["min.insync.replicas"] = new("2")
	}

	// Hosted clusters cap the message size: settle for the most that one allows.
	for size := p.MaxRecordBytes + messageHeadroom; ; size = max(size/2, defaultMessageBytes) {
		configs["max.message.bytes"] = new(strconv.Itoa(size))
		resp, err := p.adm.CreateTopic(ctx, int32(len(partitions)), int16(replicas), configs, name)
		switch {
		case err == nil || errors.Is(err, kerr.TopicAlreadyExists):
			return nil
		case size > defaultMessageBytes && (errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig)):
			continue
		case resp.ErrMessage != "":
			err = fmt.Errorf("%w (%s)", err, resp.ErrMessage)
		}
		return fmt.Errorf("cannot create topic %q: grant Create on it, or create it with %d partitions and retention.ms=%d, or retry in place with no side topics: %w",
			name, len(partitions), retention, err)
	}
}
