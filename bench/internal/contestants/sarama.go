package contestants

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/keyrail/keyrail/bench/internal/pass"
)

// consumeSarama is a consumer group, which has a goroutine for each partition.
func consumeSarama(ctx context.Context, spec pass.Spec, h *pass.Handler) error {
	cfg := sarama.NewConfig()
	cfg.Version = sarama.V3_6_0_0
	cfg.Consumer.IsolationLevel = sarama.ReadCommitted
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.Offsets.AutoCommit.Interval = commitInterval
	group, err := sarama.NewConsumerGroup(spec.Brokers, spec.Group, cfg)
	if err != nil {
		return err
	}
	defer group.Close()
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{spec.Topic}, saramaHandler{h}); err != nil {
			return unlessStopped(ctx, err)
		}
	}
	return nil
}

type saramaHandler struct{ *pass.Handler }

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (s saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	ctx := session.Context()
	for m := range claim.Messages() {
		if !handleInPlace(ctx, s.Handler, m.Partition, m.Value) {
			break
		}
		session.MarkMessage(m, "")
	}
	return nil
}
