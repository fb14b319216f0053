package migration

import (
	"context"
	"time"

	"github.com/IBM/sarama"
)

// startSarama returns once a member, with sarama's default assignor and
// commits, has handled a record.
func (s *stage) startSarama(name string) (stop func()) {
	cfg := sarama.NewConfig()
	cfg.Version = sarama.V3_6_0_0
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.Group.Heartbeat.Interval = 300 * time.Millisecond
	group, err := sarama.NewConsumerGroup(s.brokers, s.names.Group, cfg)
	s.must(err)
	stop = s.background(func(ctx context.Context) error {
		for ctx.Err() == nil {
			if err := group.Consume(ctx, []string{s.names.Source}, saramaMember{s.service, name}); err != nil && ctx.Err() == nil {
				s.t.Logf("%s joins again: %v", name, err)
			}
		}
		return group.Close()
	})
	s.awaitWorkBy(name)
	return stop
}

// A saramaMember retries in place, and marks a message once it has succeeded.
type saramaMember struct {
	service *service
	name    string
}

func (saramaMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		for m.service.handle(m.name, message.Key, message.Value) != nil {
			if session.Context().Err() != nil {
				return nil
			}
		}
		session.MarkMessage(message, "")
	}
	return nil
}
