package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/keyrail/keyrail/worker"
)

func TestOlderBrokers(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{
		"2.5": kversion.V2_5_0(), // the first that fences a transaction's offsets by generation
		"2.8": kversion.V2_8_0(),
		"3.6": kversion.V3_6_0(),
		"4.0": kversion.V4_0_0(),
	} {
		t.Run(name, func(t *testing.T) {
			kfakeScenario(t, setup{options: []kfake.Opt{kfake.MaxVersions(versions)}}, func(t *testing.T, c *cluster) {
				g := c.Group(2, worker.Route{Concurrency: 4, Retry: quick})
				// A broker without the consumer protocol gets a cooperative group.
				g.Config.Balancer, g.Config.SessionTimeout = worker.BalanceServerSide, shortSession
				events := traffic(t, 600, 30)
				g.Produce(events...)
				first := g.Start()
				g.AwaitFinished(100)
				first.Stop()
				g.Start()
				expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
			})
		})
	}
}

func TestRefusedCheckpointIsTriedAgainWithoutRepeats(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick})
		refusals := c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.IllegalGeneration, Count: 3})
		g.Produce(event("a", "permanent"), event("b", "fail ok"), event("b", "ok"))
		g.Start()
		expectEqual(t, "dead letters", len(g.Finish()), 1)
		expectEqual(t, "refusals", refusals.Hits(), 3)
	})
}
