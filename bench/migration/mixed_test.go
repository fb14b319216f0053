package migration

import (
	"context"
	"strings"
	"testing"

	"github.com/keyrail/keyrail/worker"
)

func TestDefaultKeyrailCannotJoinDefaultSarama(t *testing.T) {
	s := newStage(t)
	s.startSarama("sarama")
	ctx, cancel := context.WithTimeout(t.Context(), stuckAfter)
	defer cancel()
	err := s.newWorker("keyrail", worker.BalanceCooperative, worker.Route{}).Run(ctx)
	if err == nil || !strings.Contains(err.Error(), "use the balancer that its other members use") {
		t.Errorf("the worker returned %v", err)
	}
	s.expectEachOnceInOrder()
}

// This is the hazard that the recipes avoid.
func TestSaramaOvertakesKeysThatWaitInRetryTopics(t *testing.T) {
	s := newStage(t)
	s.startKeyrail("keyrail", worker.BalanceRange, worker.Route{})
	s.awaitWaitingKeys("keyrail")
	s.startSarama("sarama")
	s.await("sarama to overtake a waiting record", func(h history) bool { return h.overtaken > 0 })
}
