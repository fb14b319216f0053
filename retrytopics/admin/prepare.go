package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Prepare makes sure that the source can be read and that each side topic is
// fit for use: it creates those that are missing, and grows those in use when
// the source has grown. It returns the least max.message.bytes among them.
//
// Several workers may call it at once. Its errors name the cause and the cure.
func Prepare(ctx context.Context, cl *kgo.Client, plan Plan) (maxMessageBytes int, err error) {
	p := newPreparer(cl, plan)
	if err := p.findSource(ctx, opRead); err != nil || plan.Names.Group == "" {
		return 0, err
	}
	if err := p.findCommits(ctx, opRead); err != nil {
		return 0, err
	}
	if len(plan.Topics()) == 0 {
		return math.MaxInt32, nil
	}
	if err := p.provideAll(ctx); err != nil {
		return 0, err
	}
	maxMessageBytes = math.MaxInt32
	for _, name := range plan.Topics() {
		limit, err := p.check(ctx, name)
		if err != nil {
			return 0, err
		}
		maxMessageBytes = min(maxMessageBytes, limit)
	}
	return maxMessageBytes, nil
}

type preparer struct {
	Plan
	cl      *kgo.Client
	adm     *kadm.Client
	source  kmsg.MetadataResponseTopic
	commits kadm.OffsetResponses

	sawCommits     bool
	sourceSettings map[string]string // nil until asked for
}

func newPreparer(cl *kgo.Client, plan Plan) *preparer {
	return &preparer{Plan: plan, cl: cl, adm: kadm.NewClient(cl)}
}

// findSource describes the source, on which the caller needs op.
func (p *preparer) findSource(ctx context.Context, op kmsg.ACLOperation) (err error) {
	name := p.Names.Source
	p.source, err = p.await(ctx, name, 1, time.Second)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("topic %q does not exist: create it, or check its name", name)
	case errors.Is(err, kerr.TopicAuthorizationFailed) || err == nil && !allows(p.source, op):
		return fmt.Errorf("no right to %s topic %q: grant %s on it", strings.ToLower(operationNames[op]), name, operationNames[op])
	case err != nil:
		return fmt.Errorf("look up topic %q: %w", name, err)
	}
	return nil
}

// findCommits fetches the commits of the group, on which the caller needs op.
func (p *preparer) findCommits(ctx context.Context, op kmsg.ACLOperation) (err error) {
	p.commits, err = p.adm.FetchOffsets(ctx, p.Names.Group)
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		return fmt.Errorf("no right to use group %q: grant %s on it", p.Names.Group, operationNames[op])
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("fetch the offsets of group %q: %w", p.Names.Group, err)
	}
	p.sawCommits = true
	return nil
}

// describe returns a topic's metadata, never from a cache.
func (p *preparer) describe(ctx context.Context, name string) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	req.IncludeTopicAuthorizedOperations = true
	resp, err := req.RequestWith(ctx, p.cl)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	if len(resp.Topics) != 1 {
		return kmsg.MetadataResponseTopic{}, fmt.Errorf("the broker described %d topics", len(resp.Topics))
	}
	return resp.Topics[0], kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// await is describe for a topic that may just have been created or grown.
func (p *preparer) await(ctx context.Context, name string, partitions int, patience time.Duration) (t kmsg.MetadataResponseTopic, err error) {
	err = persist(ctx, patience, func() error {
		if t, err = p.describe(ctx, name); err == nil && len(t.Partitions) < partitions {
			return kerr.UnknownTopicOrPartition
		}
		return err
	})
	return t, err
}
