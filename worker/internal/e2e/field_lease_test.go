package e2e

import (
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/worker"
)

func TestNoCallStartsNearTheEndOfASessionThatOnlySeemsAlive(t *testing.T) {
	t.Parallel()
	tests := []struct {
		name     string
		balancer worker.Balancer
		begin    func(*kfake.Cluster) (end func())
	}{
		{
			// Kafka then answers every heartbeat with success, an evicted member's too.
			"the coordinator is loading", worker.BalanceCooperative,
			func(fake *kfake.Cluster) func() {
				return fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.CoordinatorLoadInProgress, Count: -1}).Remove
			},
		},
		{
			"only heartbeats fail", worker.BalanceServerSide,
			func(fake *kfake.Cluster) func() {
				var over atomic.Bool
				fake.ControlKey(kmsg.ConsumerGroupHeartbeat.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
					fake.KeepControl()
					return nil, io.EOF, !over.Load()
				})
				return func() { over.Store(true) }
			},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			fakeTimeScenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(1, worker.Route{Retry: quick})
				g.Config.Balancer, g.Config.SessionTimeout = test.balancer, shortSession
				g.Produce(event("a", "ok"))
				g.Start()
				g.AwaitCommitted(1)

				end := test.begin(c.Fake)
				time.Sleep(shortSession * 5 / 6)
				g.Produce(event("a", "ok"))
				time.Sleep(shortSession)
				expectEqual(t, "calls without a lease", g.Story(), "0#1")
				end()
				g.Finish()
			})
		})
	}
}
