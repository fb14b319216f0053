package e2e

// The files named field_* restate, as inputs, faults that users of Kafka
// consumers meet in the field. This one adds what they need to the harness.

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// onFakeTime says that [scenario] plays on a clock that the machine's speed
// cannot affect, so that a test may check how long something took.
const onFakeTime = synctests && !integration

// byClock chooses between a case's full size and one that suits real time.
func byClock[T any](fake, wall T) T {
	if onFakeTime {
		return fake
	}
	return wall
}

// fakeTimeScenario plays a scenario that takes too long in real time.
func fakeTimeScenario(t *testing.T, play func(*testing.T, *cluster)) {
	if !onFakeTime {
		t.Skip("needs fake time: use the build tag synctests, without integration")
	}
	kfakeScenario(t, setup{}, play)
}

// untilHealed retries for as long as it takes.
var untilHealed = retrytopics.List(300 * time.Millisecond).WithLimit(retrytopics.Forever)

// An account is a handler under which the plan "sick" fails until Heal is
// called. It remembers each key's successes.
type account struct {
	healed atomic.Bool

	mu        sync.Mutex
	successes map[string][]int64
}

func (a *account) Handle(ctx context.Context, r *worker.Record) error {
	if string(r.Value) != "sick" {
		if err := obey(ctx, r); err != nil {
			return err
		}
	} else if !a.healed.Load() {
		return errDeclined
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.successes == nil {
		a.successes = make(map[string][]int64)
	}
	a.successes[string(r.Key)] = append(a.successes[string(r.Key)], r.Offset)
	return nil
}

func (a *account) Heal() { a.healed.Store(true) }

// Successes returns the offsets at which a key succeeded, in order.
func (a *account) Successes(key string) []int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.successes[key])
}

func expectOffsets(t *testing.T, what string, got []int64, want ...int64) {
	t.Helper()
	expectEqual(t, what, fmt.Sprint(got), fmt.Sprint(want))
}

// ProduceTo writes records to one partition of a topic, each in a batch of its
// own, and does not tell the ledger.
func (c *cluster) ProduceTo(topic string, partition int32, records ...*kgo.Record) []*kgo.Record {
	c.t.Helper()
	for _, r := range records {
		r.Topic, r.Partition = topic, partition
		c.must("produce to "+topic, c.client.ProduceSync(c.Context(), r).FirstErr())
	}
	return records
}

// Set changes a topic's settings, each "name=value", and waits until they show.
func (c *cluster) Set(topic string, settings ...string) {
	c.t.Helper()
	for _, s := range settings {
		name, value, _ := strings.Cut(s, "=")
		altered, err := c.Admin.AlterTopicConfigs(c.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
		c.must("set "+s, err)
		c.must("set "+s, altered[0].Err)
		c.Await(s+" to show", func() bool { return c.Settings(topic)[name] == value })
	}
}

// DeleteTopic deletes a topic and waits until it is gone.
func (c *cluster) DeleteTopic(topic string) {
	c.t.Helper()
	_, err := c.Admin.DeleteTopic(c.Context(), topic)
	c.must("delete "+topic, err)
	c.Await(topic+" to be gone", func() bool { return !c.Topics(topic).Has(topic) })
}

// End returns the high watermark of a topic's partition 0.
func (c *cluster) End(topic string) int64 {
	c.t.Helper()
	ends, err := c.Admin.ListEndOffsets(c.Context(), topic)
	c.must("list the end of "+topic, err)
	c.must("list the end of "+topic, ends.Error())
	return ends[topic][0].Offset
}

// Commit commits partition 0 of a topic from outside the group, which must be
// empty. With no metadata it is what kafka-consumer-groups --reset-offsets does.
func (g *group) Commit(topic string, offset int64, metadata string) {
	g.t.Helper()
	var commit kadm.Offsets
	commit.Add(kadm.Offset{Topic: topic, At: offset, LeaderEpoch: -1, Metadata: metadata})
	// The last checkpoint's markers follow its acknowledgement.
	g.Await("the group's commits to be stable", func() bool {
		commits, err := g.Admin.FetchOffsets(kadm.RequireStable(g.Context()), g.Config.Group)
		return err != nil || commits.Ok()
	})
	g.must("commit "+topic, g.Admin.CommitAllOffsets(g.Context(), g.Config.Group, commit))
}

// NewLedger starts the history afresh for the workers that start from now on,
// with only the given records to handle.
func (g *group) NewLedger(expected ...*kgo.Record) {
	g.Ledger = promises.NewLedger(g.Config.Routes...)
	g.Expect(expected...)
}

// AwaitSettled waits until the workers each own a partition, and together own
// all of them, recovered.
func (g *group) AwaitSettled(members ...*member) {
	g.t.Helper()
	g.Await("the partitions to be shared out", func() bool {
		owned := 0
		for _, m := range members {
			partitions := m.Partitions()
			if len(partitions) == 0 || slices.ContainsFunc(partitions, func(p worker.PartitionStats) bool { return p.Recovering }) {
				return false
			}
			owned += len(partitions)
		}
		return owned == int(g.partitions)
	})
}

// AwaitLogged waits for one line of the log that has all the parts.
func (g *group) AwaitLogged(parts ...string) {
	g.t.Helper()
	g.Await(fmt.Sprintf("a log line with %q", parts), func() bool {
		for line := range strings.Lines(g.Log.String()) {
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
				return true
			}
		}
		return false
	})
}

// sumOf adds up the series of [group.Metered] whose names contain word.
func sumOf(series map[string]float64, word string) (total float64) {
	for name, value := range series {
		if strings.Contains(name, word) {
			total += value
		}
	}
	return total
}
