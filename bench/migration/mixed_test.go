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
	if h := s.finish(); h.overtaken != 0 || h.repeated != 0 {
		t.Errorf("its attempt made sarama reorder %d records and repeat %d", h.overtaken, h.repeated)
	}
}

// This is the hazard that the recipes avoid.
func TestSaramaOvertakesKeysThatWaitInRetryTopics(t *testing.T) {
	s := newStage(t)
	s.startKeyrail("keyrail", worker.BalanceRange, worker.Route{})
	s.awaitWaitingKeys("keyrail")
	s.startSarama("sarama")
	s.await("sarama to overtake a waiting record", func(h history) bool { return h.overtaken > 0 })
}

func TestRollingOverAndBack(t *testing.T) {
	s := newStage(t)
	inPlace := worker.Route{Order: worker.OrderPartition}

	stopSarama := s.startSarama("sarama")
	stopKeyrail := s.startKeyrail("in place", worker.BalanceRange, inPlace)
	stopSarama()
	s.awaitWaitingKeys("in place")
	s.startSarama("sarama again")
	stopKeyrail()
	if h := s.finish(); h.overtaken != 0 || h.repeated != 0 {
		t.Errorf("%d records were reordered and %d repeated", h.overtaken, h.repeated)
	}
}
