package e2e

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func timerTopics(names retrytopics.Names) (topics []string) {
	for _, delay := range retrytopics.Timers() {
		topics = append(topics, names.Timer(delay))
	}
	return topics
}

func deliverAt(e *kgo.Record, value string) *kgo.Record {
	e.Headers = append(e.Headers, kgo.RecordHeader{Key: retrytopics.DeliverAt, Value: []byte(value)})
	return e
}

// dueAt gives an event a due time, to the millisecond.
func dueAt(e *kgo.Record, due time.Time) *kgo.Record {
	return deliverAt(e, strconv.FormatInt(due.UnixMilli(), 10))
}

// boundFor addresses events to a route's topic.
func boundFor(r worker.Route, events []*kgo.Record) []*kgo.Record {
	for _, e := range events {
		e.Topic = r.Topic
	}
	return events
}

// CallsOf returns the calls so far of one route.
func (g *group) CallsOf(r worker.Route) []call {
	return slices.DeleteFunc(slices.Clone(g.Calls()), func(c call) bool { return c.Topic != r.Topic })
}

// Rest is [group.Finish] without the ledger, for a route whose settings change
// which records run, or in which order.
func (g *group) Rest() (deadLetters []*kgo.Record) {
	g.t.Helper()
	g.AwaitNoLag()
	for _, m := range g.members {
		m.Stop()
	}
	return g.Read(g.Names.DLQ())
}

// perSecond returns the rate at which calls started.
func perSecond(calls []call) float64 {
	return float64(len(calls)-1) / calls[len(calls)-1].At.Sub(calls[0].At).Seconds()
}

// busiestSecond returns the most calls that started within one second.
func busiestSecond(calls []call) (most int) {
	from := 0
	for i, c := range calls {
		for c.At.Sub(calls[from].At) >= time.Second {
			from++
		}
		most = max(most, i-from+1)
	}
	return most
}

// A crowd counts what runs at once.
type crowd struct {
	mu        sync.Mutex
	now, peak int
}

func (c *crowd) Enter() (leave func()) {
	c.add(1)
	return func() { c.add(-1) }
}

func (c *crowd) add(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now += n
	c.peak = max(c.peak, c.now)
}

// Peak returns the most that ran at once since it was last called.
func (c *crowd) Peak() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	peak := c.peak
	c.peak = c.now
	return peak
}

// Around returns a handler whose calls are in the crowd.
func (c *crowd) Around(next worker.Handler) worker.HandlerFunc {
	return func(ctx context.Context, r *worker.Record) error {
		defer c.Enter()()
		return next.Handle(ctx, r)
	}
}
