package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A TopicState is how a side topic stands.
type TopicState string

// The states of a side topic.
const (
	TopicExists   TopicState = "exists"
	TopicMissing  TopicState = "missing"
	TopicTooSmall TopicState = "too-small" // it has fewer partitions than the source
	TopicUnknown  TopicState = "unknown"   // the client cannot see it
)

// A SideTopic is what one of a plan's topics should be, and how it stands.
type SideTopic struct {
	TopicSpec
	State TopicState
	// Faults are why the client could not make or grow it, and which of its
	// settings could lose work. Each names its cure.
	Faults []error

	reported int32             // the client's operations on it, as the broker gave them
	hidden   bool              // for want of any right
	settings map[string]string // nil unless it exists and they can be seen
}

// SideTopics returns what [CreateTopics] would find and do. It changes nothing: the
// brokers are asked only to validate each change.
func SideTopics(ctx context.Context, cl *kgo.Client, plan Plan) ([]SideTopic, error) {
	if len(plan.Topics()) == 0 {
		return nil, nil
	}
	p := newPreparer(cl, plan)
	if err := p.findRoute(ctx); err != nil {
		return nil, err
	}
	if err := p.checkNameClash(ctx); err != nil {
		return nil, err
	}
	var sides []SideTopic
	for _, name := range plan.Topics() {
		side := p.inspect(ctx, name)
		if side.hidden {
			side.note(fmt.Errorf("no right to see topic %q: grant %s on it", name, required(lacking(plan.CreatorRights(), kmsg.ACLResourceTypeTopic, name, 0))))
		}
		sides = append(sides, side)
	}
	return sides, ctx.Err()
}

// inspect leaves it to the caller to tell of a topic or settings that are hidden.
func (p *preparer) inspect(ctx context.Context, name string) SideTopic {
	spec, err := p.specify(ctx, name)
	side := SideTopic{TopicSpec: spec, State: TopicUnknown}
	side.note(err)

	t, err := p.describe(ctx, name)
	side.reported = t.AuthorizedOperations
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		side.hidden = true
		return side
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		if side.State = TopicMissing; spec.Partitions > 0 {
			side.note(p.create(ctx, spec, p.adm.ValidateCreateTopics))
		}
		return side
	case err != nil:
		side.note(fmt.Errorf("look up topic %q: %w", name, err))
		return side
	case len(t.Partitions) < spec.Partitions:
		side.State = TopicTooSmall
		side.note(p.grow(ctx, name, len(t.Partitions), p.adm.ValidateUpdatePartitions))
	default:
		side.State = TopicExists
	}
	if side.settings, err = p.configs(ctx, name); !errors.Is(err, errHiddenConfigs) {
		side.note(err)
	}
	side.Faults = append(side.Faults, p.checkSettings(name, side.settings)...)
	return side
}

func (s *SideTopic) note(fault error) {
	if fault != nil {
		s.Faults = append(s.Faults, fault)
	}
}
