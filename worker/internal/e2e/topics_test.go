package e2e

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/internal/link"
)

func TestSideTopicsAreCreatedToKeepPendingWork(t *testing.T) {
	t.Parallel()
	for retention, want := range map[time.Duration]string{0: "-1", 48 * time.Hour: "172800000"} {
		t.Run("dead letters kept "+retention.String(), func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(3, worker.Route{DeadLetterRetention: retention})
				w := g.Start()
				g.Await("the worker to join", func() bool { return w.Stats().Joined })

				prefix := g.Config.Group + "." + g.Names.Source + "."
				topics := g.Topics(g.Config.Group)
				expectEqual(t, "side topics", strings.ReplaceAll(strings.Join(topics.Names(), " "), prefix, ""),
					"control dlq hold retry.1s retry.30s retry.5m")
				for name, topic := range topics {
					settings, wantRetention := g.Settings(name), "-1"
					if name == g.Names.DLQ() {
						wantRetention = want
					}
					limit, err := strconv.Atoi(settings["max.message.bytes"])
					g.must("read max.message.bytes", err)
					expectEqual(t, name+" partitions", len(topic.Partitions), 3)
					expectEqual(t, name+" replicas", topic.Partitions.NumReplicas(), c.Replicas())
					expectEqual(t, name+" min.insync.replicas", settings["min.insync.replicas"], strconv.Itoa(c.Replicas()))
					expectEqual(t, name+" cleanup.policy", settings["cleanup.policy"], "delete")
					expectEqual(t, name+" retention.ms", settings["retention.ms"], wantRetention)
					expectEqual(t, name+" retention.bytes", settings["retention.bytes"], "-1")
					expectBetween(t, name+" max.message.bytes", limit, 16<<20+retrytopics.MaxBlockBytes, math.MaxInt32)
				}
			})
		})
	}
}

func TestUnfitSideTopicIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	tier := func(n retrytopics.Names) string { return n.Tier(time.Second) }
	tests := []struct {
		name       string
		topic      func(retrytopics.Names) string
		partitions int32
		setting    string
		mention    string
	}{
		{"tier with too few partitions", tier, 1, "retention.bytes=-1", "partition"},
		{"dead-letter topic with too few partitions", retrytopics.Names.DLQ, 1, "retention.bytes=-1", "partition"},
		{"compacted tier", tier, 2, "cleanup.policy=compact", "compact"},
		{"compacted hold topic", retrytopics.Names.Hold, 2, "cleanup.policy=compact,delete", "compact"},
		{"tier that expires", tier, 2, "retention.ms=86400000", "retention.ms"},
		{"hold topic that expires", retrytopics.Names.Hold, 2, "retention.ms=86400000", "retention.ms"},
		{"hold topic with a size limit", retrytopics.Names.Hold, 2, "retention.bytes=1000000000", "retention.bytes"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			scenario(t, func(_ *testing.T, c *cluster) {
				g := c.Group(2, worker.Route{Retry: retrytopics.List(time.Second)})
				g.CreateTopic(test.topic(g.Names), test.partitions, "retention.ms=-1", test.setting)
				g.ExpectRefusal(test.topic(g.Names), test.mention)
			})
		})
	}
}

func TestMissingSourceIsRefusedAtStart(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{})
		g.Config.Routes = append(g.Config.Routes, worker.Route{Topic: unique("typo"), Handler: alwaysSucceed})
		g.ExpectRefusal(g.Config.Routes[1].Topic)
		expectEqual(t, "side topics of the missing source", len(g.Topics(g.Config.Group+".typo")), 0)
	})
}

func TestUnreachableBrokerIsReportedAtStart(t *testing.T) {
	scenario(t, func(_ *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{})
		severed := link.New(c.dial)
		severed.Cut()
		g.dial = severed.Dial
		g.ExpectRefusal(c.Brokers[0], "refused")
	})
}

func TestStoppingWorkerPurgesWhatItHasFinished(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick})
		g.Produce(event("a", "fail ok"), event("a", "ok"))
		g.Start()
		g.Finish()
		for _, topic := range g.consumed()[1:] {
			expectEqual(t, "records left in "+topic, len(g.Read(topic)), 0)
		}
	})
}
