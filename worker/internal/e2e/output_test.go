package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
)

// OutputTopic creates a topic for a handler to write to.
func (c *cluster) OutputTopic(partitions int32, settings ...string) string {
	c.t.Helper()
	name := unique("invoices")
	c.CreateTopic(name, partitions, settings...)
	c.t.Cleanup(func() { c.DeleteTopic(name) })
	return name
}

// emitting returns a handler that emits "partition/offset" under the record's
// key, and only then calls next.
func emitting(topic string, next worker.Handler) worker.HandlerFunc {
	return func(ctx context.Context, r *worker.Record) error {
		if err := r.Emit(worker.Output{Topic: topic, Key: r.Key, Value: fmt.Appendf(nil, "%d/%d", r.Partition, r.Offset)}); err != nil {
			return err
		}
		return next.Handle(ctx, r)
	}
}

// expectEmittedOnce checks that each event of traffic that succeeds has one
// output, in its key's order, and that no other has any.
func expectEmittedOnce(t *testing.T, events, outputs []*kgo.Record) {
	t.Helper()
	got, want := map[string]string{}, map[string]string{}
	for _, o := range outputs {
		got[string(o.Key)] += " " + string(o.Value)
	}
	for _, e := range events {
		if strings.Contains(string(e.Value), "ok|") {
			want[string(e.Key)] += fmt.Sprintf(" %d/%d", e.Partition, e.Offset)
		}
	}
	expectEqual(t, "outputs", len(outputs), len(events)-doomed(events))
	for key := range want {
		expectEqual(t, "the outputs of "+key, got[key], want[key])
	}
}

func TestOutputIsWrittenOnceThroughACutOffWorker(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		out := c.OutputTopic(5)
		cut := newGate(t)
		g := c.Group(2, worker.Route{
			Concurrency: 4, Retry: quick, Outputs: []string{out},
			Handler: emitting(out, cut.Before(func(r *worker.Record) bool { return r.Offset >= 100 })),
		})
		g.Config.SessionTimeout = shortSession
		events := traffic(t, 500, 40)
		g.Produce(events...)
		victim := g.Start()
		g.Await("a checkpoint", func() bool { return victim.Stats().Checkpoints > 0 && victim.Load().Running == 4 })
		g.Ledger.Fault()
		victim.Cut()
		cut.Open() // the victim works on, and emits what it cannot commit

		g.Start().AwaitWorking()
		victim.Mend()
		g.Finish()
		expectEmittedOnce(t, events, g.Read(out))
	})
}

func TestOutputOfBatchesAndOfRoutesWithNoSideTopics(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		out := c.OutputTopic(3)
		g, _ := c.BatchGroup(2, time.Millisecond, worker.Route{
			Concurrency: 4, Retry: quick, SideTopics: worker.NoSideTopics, SkipFailed: true,
			Outputs: []string{out}, Handler: emitting(out, worker.HandlerFunc(obey)),
		})
		events := traffic(t, 400, 20)
		g.Produce(events...)
		first := g.Start()
		g.AwaitFinished(100)
		first.Stop()
		g.Start()
		g.Finish()
		expectEmittedOnce(t, events, g.Read(out))
	})
}

func TestOnlyASuccessHasOutput(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		out := c.OutputTopic(1)
		g := c.Group(1, worker.Route{Retry: quick, Outputs: []string{out}, Handler: emitting(out, worker.HandlerFunc(obey))})
		g.Produce(event("a", "fail"), event("a", "permanent"), event("a", "panic"), event("a", "skip"), event("a", "fail fail ok"))
		g.Start()
		g.Finish()
		expectEqual(t, "the output", string(only(t, "outputs", g.Read(out)).Value), "0/4")
	})
}

func TestOutputIsCopiedAndPartitionedAsByTheJavaClient(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		out := c.OutputTopic(7)
		g := c.Group(2, worker.Route{Order: worker.OrderPartition, Outputs: []string{out}, Handler: worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
			buffer := []byte(strconv.Itoa(int(r.Partition)))
			defer clear(buffer)
			return errors.Join(
				r.Emit(worker.Output{Topic: out, Key: r.Key, Headers: []worker.Header{{Key: "from", Value: buffer}}}),
				r.Emit(worker.Output{Topic: out, Value: buffer}),
			)
		})})
		g.Produce(distinctKeys(20, "ok")...)
		g.Start()
		g.Finish()
		outputs, murmur2 := g.Read(out), kgo.StickyKeyPartitioner(nil).ForTopic(out)
		expectEqual(t, "outputs", len(outputs), 40)
		for _, o := range outputs {
			if o.Key == nil {
				expectEqual(t, "the partition of an output with no key", strconv.Itoa(int(o.Partition)), string(o.Value))
				continue
			}
			expectEqual(t, "the partition of "+string(o.Key), int(o.Partition), murmur2.Partition(o, 7))
			expectEqual(t, "it is a tombstone", o.Value == nil, true)
			expectBetween(t, "its header", header(o, "from"), "0", "1")
		}
	})
}

func TestForwardSpreadsABacklogInKeyOrderAndOnce(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		wide, forwarded := c.OutputTopic(4), newGate(t)
		forward := handlers.Forward(wide, nil)
		g := c.Group(1, worker.Route{Concurrency: 4, Outputs: []string{wide}, Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
			if r.Offset >= 100 {
				<-forwarded.opened
			}
			return forward.Handle(ctx, r)
		})})
		events := make([]*kgo.Record, 400)
		for i := range events {
			if events[i] = keyless(strconv.Itoa(i)); i%2 == 0 {
				events[i].Key = fmt.Append(nil, "key-", i%40)
			}
		}
		g.Produce(events...)
		first := g.Start()
		g.AwaitFinished(50)
		first.cancel()
		forwarded.Open()
		first.Stop()
		g.Start()
		g.Finish()

		ids := map[string]string{}
		for _, c := range g.Calls() {
			ids[string(c.Value)] = c.ID()
		}
		copies, last, nullKeys := g.Read(wide), map[string]int{}, map[int32]int{}
		expectEqual(t, "copies", len(copies), len(events))
		for _, copied := range copies {
			expectEqual(t, "the copy's id", header(copied, "keyrail-id"), ids[string(copied.Value)])
			delete(ids, string(copied.Value))
			if copied.Key == nil {
				nullKeys[copied.Partition]++
				continue
			}
			n, _ := strconv.Atoi(string(copied.Value))
			expectBetween(t, "the next of "+string(copied.Key), n, last[string(copied.Key)], len(events))
			last[string(copied.Key)] = n
		}
		for p := range int32(4) {
			expectBetween(t, "null keys in a partition, of 200", nullKeys[p], 25, 75)
		}
	})
}

func TestOutputThatCannotBeWrittenFailsItsRecordAlone(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		const limit = 10_000
		out := c.OutputTopic(1, "cleanup.policy=compact", fmt.Sprint("max.message.bytes=", limit))
		outputs := []worker.Output{
			{Topic: out, Key: []byte("a"), Value: noise(limit)},
			{Topic: out},
			{Topic: "elsewhere"},
			{Topic: out, Key: []byte("a"), Value: noise(limit - 300)},
			{Topic: out, Key: []byte("b"), Value: noise(limit - 300)},
		}
		g := c.Group(1, worker.Route{Retry: quick, Outputs: []string{out}, Handler: worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
			return r.Emit(outputs[r.Offset])
		})})
		for range outputs {
			g.Produce(event("a", "ok"))
		}
		g.Start()
		letters := g.Finish()
		reasons := []string{"max.message.bytes", "give the record a key", "add it to the route's Outputs"}
		expectEqual(t, "dead letters", len(letters), len(reasons))
		for i, letter := range letters {
			expectMentions(t, "the reason", header(letter, "keyrail-error"), reasons[i])
		}
		expectEqual(t, "outputs", len(g.Read(out)), 2)
	})
}

func TestMissingOutputTopicShowsAtTheStart(t *testing.T) {
	kfakeScenario(t, setup{}, func(_ *testing.T, c *cluster) {
		c.Group(1, worker.Route{Outputs: []string{"invocies"}}).ExpectRefusal(`"invocies" does not exist`)
	})
}

func TestMissingRightToWriteOutputShowsAtTheStart(t *testing.T) {
	kfakeScenario(t, guarded, func(_ *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Outputs: []string{c.OutputTopic(1)}})
		g.Grant(allBut())
		g.ExpectRefusal("grant Write")
	})
}

func TestOutputThatTheBrokerRefusesHaltsUntilItIsTaken(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		out := c.OutputTopic(1)
		g := c.Group(1, worker.Route{Outputs: []string{out}, Handler: handlers.Forward(out, nil)})
		w := g.Start()
		g.AwaitSettled(w)
		c.Set(out, "max.message.bytes=1000")
		g.Produce(&kgo.Record{Value: noise(5000)})
		expectMentions(t, "the halt", w.AwaitHalted(), out, "max.message.bytes")
		c.Set(out, "max.message.bytes=100000")
		g.Finish()
		expectEqual(t, "outputs", len(g.Read(out)), 1)
	})
}

func TestOutputsThatBorrowAnIDGetTheirOwn(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		out := c.OutputTopic(1)
		g := c.Group(1, worker.Route{Outputs: []string{out}, Handler: worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
			return errors.Join(r.Emit(worker.Output{Topic: out, Headers: r.Headers}), r.Emit(worker.Output{Topic: out, Headers: r.Headers}))
		})})
		e := event("a", "ok")
		e.Headers = []kgo.RecordHeader{{Key: "keyrail-id", Value: []byte("order-7")}}
		g.Produce(e)
		g.Start()
		g.Finish()
		var ids string
		for _, r := range g.Read(out) {
			ids += header(r, "keyrail-id") + " "
		}
		expectEqual(t, "ids", ids, "order-7 order-7/1 ")
	})
}
