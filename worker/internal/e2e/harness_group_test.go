package e2e

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

var balancers = map[string]worker.Balancer{
	"cooperative": worker.BalanceCooperative,
	"range":       worker.BalanceRange,
	"server side": worker.BalanceServerSide,
}

// A group is a consumer group, its topics, its workers and what they did.
type group struct {
	*cluster
	// Config is what Start gives each new worker. A scenario may change it.
	Config worker.Config
	Ledger *promises.Ledger
	Log    logBuffer
	// Names are the topics of the first route.
	Names retrytopics.Names

	partitions int32
	members    []*member

	mu    sync.Mutex
	calls []call
}

// A call is one call of a handler.
type call struct {
	*worker.Record
	At time.Time
}

// Group creates a source topic for each route. A route needs no Topic, and
// without a Handler it obeys the records' plans.
func (c *cluster) Group(partitions int32, routes ...worker.Route) *group {
	c.t.Helper()
	g := &group{cluster: c, partitions: partitions}
	for i := range routes {
		routes[i].Topic = unique("orders")
		if routes[i].Handler == nil && routes[i].Batch.Handler == nil {
			routes[i].Handler = worker.HandlerFunc(obey)
		}
		c.CreateTopic(routes[i].Topic, partitions, fmt.Sprint("min.insync.replicas=", c.Replicas()))
	}
	g.Config = worker.Config{
		Brokers:            c.Brokers,
		Group:              unique("billing"),
		Routes:             routes,
		CheckpointInterval: 200 * time.Millisecond,
	}
	g.Ledger = promises.NewLedger(routes...)
	g.Names = g.namesOf(routes[0])
	c.t.Cleanup(g.close)
	return g
}

func (g *group) namesOf(r worker.Route) retrytopics.Names {
	return retrytopics.Names{Group: g.Config.Group, Source: r.Topic}
}

func (g *group) close() {
	if g.t.Failed() {
		g.t.Logf("ledger: %+v", g.Ledger.Totals())
		g.t.Logf("lag: %v", g.Lag())
		for i, m := range g.members {
			g.t.Logf("worker %d: %+v", i, m.Stats())
		}
		g.t.Logf("the workers' log ends:\n%s", g.Log.Tail(40))
	}
	for _, m := range g.members {
		m.cancel()
	}
	for _, m := range g.members {
		_ = m.Wait() // a scenario that cares has looked already
	}
	if g.Fake == nil {
		topics := g.Topics(g.Config.Group).Names()
		for _, r := range g.Config.Routes {
			topics = append(topics, r.Topic)
		}
		_, err := g.Admin.DeleteTopics(g.Context(), topics...)
		g.must("delete the scenario's topics", err)
	}
}

// Produce writes events, by default to the first route, and fills in their
// partitions and offsets. The key decides the partition.
func (g *group) Produce(events ...*kgo.Record) {
	g.t.Helper()
	g.must("produce", g.produce(events))
}

// Stream produces 200 events a second in the background. stop ends that, and
// returns the events that were sent.
func (g *group) Stream(events []*kgo.Record) (stop func() []*kgo.Record) {
	ctx, cancel := context.WithCancel(g.t.Context())
	var (
		running sync.WaitGroup
		sent    int
		err     error
	)
	running.Go(func() {
		for batch := range slices.Chunk(events, 20) {
			if err = g.produce(batch); err != nil {
				return
			}
			sent += len(batch)
			select {
			case <-time.After(100 * time.Millisecond):
			case <-ctx.Done():
				return
			}
		}
	})
	g.t.Cleanup(running.Wait)
	return func() []*kgo.Record {
		g.t.Helper()
		cancel()
		running.Wait()
		g.must("produce", err)
		return events[:sent]
	}
}

func (g *group) produce(events []*kgo.Record) error {
	for _, e := range events {
		if e.Topic == "" {
			e.Topic = g.Names.Source
		}
		e.Partition = int32(crc32.ChecksumIEEE(e.Key) % uint32(g.partitions))
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := g.client.ProduceSync(ctx, events...).FirstErr(); err != nil {
		return err
	}
	g.Expect(events...)
	return nil
}

// Expect tells the ledger of records that are in a source topic.
func (g *group) Expect(records ...*kgo.Record) {
	for _, r := range records {
		g.Ledger.Produced(promises.Position{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}, r.Key)
	}
}

// watch returns a handler that notes each call of next.
func (g *group) watch(next worker.Handler) worker.Handler {
	return g.Ledger.Watch(worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
		g.mu.Lock()
		g.calls = append(g.calls, call{r, time.Now()})
		g.mu.Unlock()
		return next.Handle(ctx, r)
	}))
}

// Calls returns the calls so far, in the order they started.
func (g *group) Calls() []call {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clip(g.calls)
}

// Story returns the calls so far as "offset#attempt", parted by spaces.
func (g *group) Story() string {
	var words []string
	for _, c := range g.Calls() {
		words = append(words, fmt.Sprintf("%d#%d", c.Offset, c.Attempt))
	}
	return strings.Join(words, " ")
}

// AwaitCalls waits until n calls have started.
func (g *group) AwaitCalls(n int) {
	g.t.Helper()
	g.Await(fmt.Sprint(n, " calls"), func() bool { return g.Ledger.Totals().Calls >= n })
}

// AwaitFinished waits until n records have succeeded or were skipped.
func (g *group) AwaitFinished(n int) {
	g.t.Helper()
	g.Await(fmt.Sprint(n, " finished records"), func() bool { return g.Ledger.Totals().Finished >= n })
}

// Await is the cluster's, but ends the test at once if a worker has failed.
func (g *group) Await(what string, happened func() bool) {
	g.t.Helper()
	g.cluster.Await(what, func() bool {
		g.t.Helper()
		for _, m := range g.members {
			m.mustBeWell()
			m.sample()
		}
		return happened()
	})
}

// Committed returns the group's commit for partition 0 of a topic, or -1.
func (g *group) Committed(topic string) int64 {
	commits, _ := g.Admin.FetchOffsets(g.Context(), g.Config.Group) // callers poll
	if c, ok := commits.Lookup(topic, 0); ok && c.Err == nil {
		return c.At
	}
	return -1
}

// AwaitCommitted waits until the source's partition 0 is committed at next.
func (g *group) AwaitCommitted(next int64) {
	g.t.Helper()
	g.Await(fmt.Sprint("a commit at ", next), func() bool { return g.Committed(g.Names.Source) == next })
}

// consumed returns the topics that the group reads.
func (g *group) consumed() []string {
	var topics []string
	for _, r := range g.Config.Routes {
		topics = append(topics, r.Topic)
		if r.SideTopics != worker.AllSideTopics || r.Order == worker.OrderPartition || r.AtMostOnce {
			continue
		}
		if r.Scheduled || r.AllowDefer {
			topics = append(topics, timerTopics(g.namesOf(r))...)
		}
		for _, delay := range r.Retry.Tiers() {
			topics = append(topics, g.namesOf(r).Tier(delay))
		}
		if r.Order == worker.OrderKey && len(r.Retry.Tiers()) > 0 {
			topics = append(topics, g.namesOf(r).Hold())
		}
	}
	return topics
}

// Lag returns the group's lag on each source, tier and hold topic where it is
// not zero. It is -1 where the broker cannot say yet.
func (g *group) Lag() map[string]int64 {
	// Commits first: a checkpoint between the two requests then adds lag, and
	// never hides it.
	commits, commitErr := g.Admin.FetchOffsets(g.Context(), g.Config.Group)
	ends, endErr := g.Admin.ListEndOffsets(g.Context(), g.consumed()...)
	lag := make(map[string]int64)
	for _, topic := range g.consumed() {
		for p := range g.partitions {
			end, ok := ends.Lookup(topic, p)
			if commitErr != nil || endErr != nil || !ok || end.Err != nil {
				lag[topic] = -1
				break
			}
			if n := end.Offset - max(commitOf(commits, end), 0); n != 0 {
				lag[topic] += n
			}
		}
	}
	return lag
}

func commitOf(commits kadm.OffsetResponses, end kadm.ListedOffset) int64 {
	c, _ := commits.Lookup(end.Topic, end.Partition)
	return c.At
}

// AwaitNoLag waits until all that was produced is finished and committed.
func (g *group) AwaitNoLag() {
	g.t.Helper()
	g.Await("lag 0 on the source and side topics", func() bool { return len(g.Lag()) == 0 })
}

// Finish waits for lag 0, stops the workers, checks every promise that the
// ledger knows, and returns the dead letters.
func (g *group) Finish() []*kgo.Record {
	g.t.Helper()
	g.AwaitNoLag()
	for _, m := range g.members {
		m.Stop()
	}
	var letters []*kgo.Record
	for _, r := range g.Config.Routes {
		if r.SideTopics != worker.NoSideTopics {
			letters = append(letters, g.Read(g.namesOf(r).DLQ())...)
		}
	}
	for _, letter := range letters {
		at, err := promises.Origin(letter)
		g.must("read a dead letter", err)
		if letter.Partition != at.Partition {
			g.t.Errorf("the dead letter of %v is in partition %d", at, letter.Partition)
		}
		g.Ledger.DeadLettered(at)
	}
	if err := g.Ledger.Check(); err != nil {
		g.t.Errorf("broken promises:\n%v", err)
	}
	return letters
}
