package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An Output is what a topic takes from a handler.
type Output struct {
	MaxMessageBytes int
	NeedsKey        bool // it is compacted
}

// CheckOutput makes sure that a handler's records can be written to a topic.
// Settings that the client may not see are taken to be Kafka's defaults.
func CheckOutput(ctx context.Context, cl *kgo.Client, name string) (Output, error) {
	p := newPreparer(cl, Plan{})
	t, err := p.await(ctx, name, 1, time.Second)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return Output{}, fmt.Errorf("output topic %q does not exist: create it, or check its name", name)
	case errors.Is(err, kerr.TopicAuthorizationFailed) || err == nil && !allows(t, kmsg.ACLOperationWrite):
		return Output{}, fmt.Errorf("no right to write to topic %q: grant Write on it", name)
	case err != nil:
		return Output{}, fmt.Errorf("look up topic %q: %w", name, err)
	}
	configs, err := p.configs(ctx, name)
	if errors.Is(err, errHiddenConfigs) {
		return Output{MaxMessageBytes: defaultMessageBytes}, nil
	}
	if err != nil {
		return Output{}, err
	}
	limit, err := messageLimit(name, configs)
	return Output{MaxMessageBytes: limit, NeedsKey: compacted(configs)}, err
}
