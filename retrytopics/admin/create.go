package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/offsets"
)

const (
	// messageHeadroom is what max.message.bytes leaves for keyrail's headers.
	messageHeadroom = 64 << 10
	// Kafka's default max.message.bytes, which any cluster allows.
	defaultMessageBytes = 1048588
)

// CreateTopics makes the side topics that are missing, grows those in use when the
// source has grown, and waits for them. It needs no right to any record.
func CreateTopics(ctx context.Context, cl *kgo.Client, plan Plan) error {
	if len(plan.Topics()) == 0 {
		return nil
	}
	p := newPreparer(cl, plan)
	if err := p.findRoute(ctx); err != nil {
		return err
	}
	if err := p.provideAll(ctx); err != nil {
		return err
	}
	for _, name := range plan.Topics() {
		if _, err := p.awaitSide(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// findRoute looks up the source and the commits with a creator's rights.
func (p *preparer) findRoute(ctx context.Context) error {
	if err := p.findSource(ctx, opDescribe); err != nil {
		return err
	}
	return p.findCommits(ctx, opDescribe)
}

// provideAll does not wait for the topics: each takes a moment to show in the metadata.
func (p *preparer) provideAll(ctx context.Context) error {
	if err := p.checkNameClash(ctx); err != nil {
		return err
	}
	for _, name := range p.Topics() {
		if err := p.provide(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// provide creates a side topic or brings it up to the source's size.
func (p *preparer) provide(ctx context.Context, name string) error {
	want := len(p.source.Partitions)
	t, err := p.describe(ctx, name)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		spec, err := p.specify(ctx, name)
		if err != nil {
			return err
		}
		return p.create(ctx, spec, p.adm.CreateTopics)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("no right to use topic %q: grant %s on it, and Create unless it exists ('keyrail doctor' lists all the rights), or retry in place with no side topics",
			name, required(lacking(p.WorkerRights(), kmsg.ACLResourceTypeTopic, name, 0)))
	case err != nil && !kerr.IsRetriable(err):
		return fmt.Errorf("look up topic %q: %w", name, err)
	case err != nil || len(t.Partitions) >= want:
		return nil
	}

	return p.grow(ctx, name, len(t.Partitions), p.adm.UpdatePartitions)
}

// grow brings a side topic up to the source's size with send, which may only validate.
func (p *preparer) grow(ctx context.Context, name string, has int, send func(context.Context, int, ...string) (kadm.CreatePartitionsResponses, error)) error {
	want := len(p.source.Partitions)
	tooFew := fmt.Sprintf("topic %q has %d partitions but %q has %d", name, has, p.Names.Source, want)
	if p.sawCommits && !p.inUse() {
		return fmt.Errorf("%s: give it as many, or delete it", tooFew)
	}
	grown, err := send(ctx, want, name)
	if err == nil {
		err = grown[name].Err
	}
	if err != nil && !errors.Is(err, kerr.InvalidPartitions) { // another worker was first
		return fmt.Errorf("%s: give it as many with 'keyrail topics create', or grant Alter on it: %w", tooFew, err)
	}
	return nil
}

// inUse reports whether keyrail has run this route before.
func (p *preparer) inUse() bool {
	for _, topic := range []string{p.Names.Source, p.Names.Hold(), p.Names.Control()} {
		for _, c := range p.commits[topic] {
			if _, err := offsets.Parse(c.At, c.Metadata); err == nil {
				return true
			}
		}
	}
	return false
}

// specify returns all that it knows, also with an error.
func (p *preparer) specify(ctx context.Context, name string) (TopicSpec, error) {
	spec := p.spec(name)
	if spec.Partitions = len(p.source.Partitions); spec.Partitions == 0 {
		return spec, nil
	}
	// A partition that is being moved lists its old and its new replicas.
	spec.Replicas = len(p.source.Partitions[0].Replicas)
	for _, part := range p.source.Partitions {
		spec.Replicas = min(spec.Replicas, len(part.Replicas))
	}
	source, err := p.sourceConfigs(ctx)
	if v, ok := source["min.insync.replicas"]; ok {
		spec.Configs["min.insync.replicas"] = v
	} else if spec.Replicas >= 3 { // the source's is hidden, and Kafka's default of 1 can lose writes
		spec.Configs["min.insync.replicas"] = "2"
	}
	return spec, err
}

// sourceConfigs returns none if they are hidden.
func (p *preparer) sourceConfigs(ctx context.Context) (map[string]string, error) {
	if p.sourceSettings == nil {
		configs, err := p.configs(ctx, p.Names.Source)
		if errors.Is(err, errHiddenConfigs) {
			configs, err = map[string]string{}, nil
		}
		if err != nil {
			return nil, err
		}
		p.sourceSettings = configs
	}
	return p.sourceSettings, nil
}

type createFunc func(ctx context.Context, partitions int32, replicas int16, configs map[string]*string, topics ...string) (kadm.CreateTopicResponses, error)

// create makes a topic with send, which may only validate. It leaves in
// spec.Configs the max.message.bytes that the cluster took.
func (p *preparer) create(ctx context.Context, spec TopicSpec, send createFunc) error {
	configs := map[string]*string{}
	for key, value := range spec.Configs {
		configs[key] = &value
	}
	// Hosted clusters cap the message size: settle for the most that one allows.
	for size := p.MaxRecordBytes + messageHeadroom; ; size = max(size/2, defaultMessageBytes) {
		configs["max.message.bytes"] = new(strconv.Itoa(size))
		answers, err := send(ctx, int32(spec.Partitions), int16(spec.Replicas), configs, spec.Name)
		resp := answers[spec.Name]
		if err == nil {
			err = resp.Err
		}
		switch {
		case err == nil || errors.Is(err, kerr.TopicAlreadyExists):
			spec.Configs["max.message.bytes"] = strconv.Itoa(size)
			return nil
		case size > defaultMessageBytes && (errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig)):
			continue
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			return fmt.Errorf("no right to create topic %q: grant Create on it, or have it made with 'keyrail topics create'", spec.Name)
		case resp.ErrMessage != "":
			err = fmt.Errorf("%w (%s)", err, resp.ErrMessage)
		}
		return fmt.Errorf("cannot create topic %q: create it with %d partitions and retention.ms=%s, or retry in place with no side topics: %w",
			spec.Name, spec.Partitions, spec.Configs["retention.ms"], err)
	}
}
