package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker"
)

// AwaitOrReset waits until happened does. A checkpoint that races with the
// deletion of a topic halts the partition instead; the halt must then name the
// reset given, which is made, and a new worker takes over.
func (g *group) AwaitOrReset(w *member, reset string, offset func() int64, what string, happened func() bool) {
	g.t.Helper()
	halted := func() bool {
		return slices.ContainsFunc(w.Partitions(), func(p worker.PartitionStats) bool { return strings.Contains(p.Halted, "keyrail seek") })
	}
	g.Await(what+", or a halt", func() bool { return happened() || halted() })
	if halted() {
		g.AwaitLogged("level=ERROR", "halted", reset)
		w.Stop()
		g.Commit(g.Names.Source, offset(), "")
		g.Start()
		g.Await(what+" after the reset", happened)
	}
}

func TestSourceCreatedAgainIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	for name, running := range map[string]bool{"under a running worker": true, "while the group is empty": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				var books account
				g := c.Group(1, worker.Route{Handler: &books, Retry: untilHealed})
				g.Produce(event("a", "sick"), event("a", "ok"), event("old", "ok"))
				w := g.Start()
				g.AwaitCommitted(3)
				if !running {
					w.Stop()
				}
				g.DeleteTopic(g.Names.Source)
				g.CreateTopic(g.Names.Source, 1)
				// More records than before, so that the old commit lies among them.
				g.client.PurgeTopicsFromClient(g.Names.Source)
				for range 5 {
					g.ProduceTo(g.Names.Source, 0, event("new", "ok"))
				}
				if !running {
					w = g.Start()
				}
				g.AwaitOrReset(w, "--to earliest", func() int64 { return 0 }, "a commit at 5", func() bool { return g.Committed(g.Names.Source) == 5 })
				books.Heal()
				g.AwaitNoLag()
				expectOffsets(t, "successes in the new topic", books.Successes("new"), 0, 1, 2, 3, 4)
				expectOffsets(t, "successes of the key that was waiting", books.Successes("a"), 0, 1)
				g.AwaitLogged(g.Names.Source, "reading from offset 0")
			})
		})
	}
}

func TestSideTopicCreatedAgainWithRecordsPendingHalts(t *testing.T) {
	t.Parallel()
	for i, side := range []string{"tier", "hold"} {
		t.Run(side, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				var books account
				g := c.Group(1, worker.Route{Handler: &books, Retry: untilHealed})
				g.Produce(event("a", "sick"), event("a", "ok"))
				w := g.Start()
				g.AwaitCommitted(2)
				topic := g.consumed()[1+i]
				g.DeleteTopic(topic)
				g.CreateTopic(topic, 1, "retention.ms=-1")
				g.AwaitLogged("level=ERROR", topic, "--to current")
				expectMentions(t, "the halt", w.AwaitHalted(), topic, "--to current")
				w.Stop()

				books.Heal()
				g.Produce(event("a", "ok"))
				g.Commit(g.Names.Source, 2, "")
				g.Start()
				g.AwaitNoLag()
				// The worker may have had the lost record in memory, and written it again.
				lost := func(offset int64) bool { return offset == int64(i) }
				expectOffsets(t, "successes of what was left", slices.DeleteFunc(books.Successes("a"), lost), int64(1-i), 2)
			})
		})
	}
}

func TestIdleSideTopicCreatedAgainLosesNothing(t *testing.T) {
	t.Parallel()
	for i, side := range []string{"tier", "hold", "dead letters"} {
		t.Run(side, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(1, worker.Route{Retry: quick.WithLimit(1)})
				g.Produce(event("a", "fail ok"), event("a", "ok"))
				w := g.Start()
				g.AwaitNoLag()
				topic := append(g.consumed()[1:], g.Names.DLQ())[i]
				g.DeleteTopic(topic)
				g.CreateTopic(topic, 1, "retention.ms=-1")

				// A checkpoint that meets the new topic may be dropped.
				g.Ledger.Fault()
				g.Produce(event("a", "fail"), event("a", "ok"))
				g.AwaitOrReset(w, "--to current", func() int64 { return g.Committed(g.Names.Source) },
					"the last record", func() bool { return g.Ledger.Totals().Finished == 3 && len(g.Lag()) == 0 })
				expectEqual(t, "dead letters", len(g.Finish()), 1)
			})
		})
	}
}

func TestSourceThatGainsPartitionsIsFollowedWithoutARestart(t *testing.T) {
	t.Parallel()
	for name, balancer := range map[string]worker.Balancer{"cooperative": worker.BalanceCooperative, "server side": worker.BalanceServerSide} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				var books account
				inspected := newGate(t)
				g := c.Group(1, worker.Route{Retry: untilHealed, Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
					if r.Partition > 0 {
						<-inspected.opened
					}
					return books.Handle(ctx, r)
				})})
				g.Config.Balancer, g.Config.SessionTimeout = balancer, shortSession
				g.Produce(event("a", "sick"), event("a", "ok"))
				g.Start()
				g.AwaitCommitted(2)

				began := time.Now()
				g.partitions = 3
				grown, err := g.Admin.UpdatePartitions(g.Context(), int(g.partitions), g.Names.Source)
				g.must("add partitions", err)
				g.must("add partitions", grown.Error())
				g.Await("the new partitions to take records", func() bool {
					g.client.PurgeTopicsFromClient(g.Names.Source)
					return len(g.Topics(g.Names.Source)[g.Names.Source].Partitions) == int(g.partitions)
				})
				g.Expect(g.ProduceTo(g.Names.Source, 2, event("b", "fail permanent"), event("b", "ok"))...)
				g.Await("a call for a new partition", func() bool {
					return slices.ContainsFunc(g.Calls(), func(c call) bool { return c.Partition > 0 })
				})
				if onFakeTime {
					expectBetween(t, "time to notice", time.Since(began), 0, 30*time.Second)
				}
				for _, topic := range append(g.consumed(), g.Names.DLQ()) {
					g.client.PurgeTopicsFromClient(topic)
					expectEqual(t, "partitions of "+topic+" at that call", len(g.Topics(topic)[topic].Partitions), int(g.partitions))
				}
				inspected.Open()
				books.Heal()
				expectEqual(t, "dead letters", len(g.Finish()), 1)
			})
		})
	}
}

func TestJunkInASideTopicIsNamedAndPassedOver(t *testing.T) {
	t.Parallel()
	block := func(pairs ...string) (headers []kgo.RecordHeader) {
		for i := 0; i < len(pairs); i += 2 {
			headers = append(headers, kgo.RecordHeader{Key: "keyrail-" + pairs[i], Value: []byte(pairs[i+1])})
		}
		return headers
	}
	for i, side := range []string{"tier", "hold"} {
		t.Run(side, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g, books := stoppedWithAKeyWaiting(c)
				topic, key := g.consumed()[1+i], []byte("a")
				junk := g.ProduceTo(topic, 0,
					&kgo.Record{},
					&kgo.Record{Key: key, Value: []byte("ok")},
					&kgo.Record{Key: key, Headers: block("version", "1"), Timestamp: time.Now().Add(30 * time.Minute)},
					&kgo.Record{Key: key, Headers: block("version", "\xff")},
					&kgo.Record{Key: key, Headers: block("version", "1", "release", "-4", "held", "x")},
					&kgo.Record{Key: key, Headers: block("version", "1", "origin", "elsewhere/0/0", "timestamp", "0")},
				)
				w := g.Start()
				g.Finish()
				expectOffsets(t, "successes", books.Successes("a"), 0, 1, 3)
				expectEqual(t, "Stats.Junk", int(w.Stats().Junk), len(junk))
				g.AwaitLogged(fmt.Sprintf("offset %d of %s", junk[0].Offset, topic))
			})
		})
	}
}

func TestSideRecordOfANewerReleaseHalts(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g, books := stoppedWithAKeyWaiting(c)
		newer := &kgo.Record{Key: []byte("a"), Headers: []kgo.RecordHeader{{Key: "keyrail-version", Value: []byte("2")}}}
		g.ProduceTo(g.Names.Hold(), 0, newer)
		expectMentions(t, "the halt", g.Start().AwaitHalted(), fmt.Sprintf("offset %d of %s", newer.Offset, g.Names.Hold()), "upgrade")
		expectOffsets(t, "successes", books.Successes("a"))
	})
}
