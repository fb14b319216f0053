package worker

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

const (
	// rebalanceMargin is what a revocation may take beyond the drain deadline.
	rebalanceMargin = 15 * time.Second
	leavePatience   = 2 * time.Second
	inspectInterval = time.Second
)

// A member is a running worker: its place in the group, and the partitions
// that come and go with it.
type member struct {
	cfg    *Config
	routes []*route
	ctx    context.Context // Run's, without its end

	cluster      *kafka.Cluster
	group        membership
	checkpointer *kafka.Checkpointer // nil in a broadcast

	beat                             atomic.Pointer[time.Time] // when supervise last came round; nil unless it runs
	assignments, revocations, losses atomic.Int64

	mu      sync.Mutex // held while partitions are added or removed
	leaving bool
}

// A membership is a [kafka.Group] or a [kafka.Broadcast].
type membership interface {
	Join() error
	Refused() <-chan error
	Joined() bool
	Leased(now time.Time) bool
	Load(context.Context, core.Config) (map[core.Log]core.Stored, error)
	Leave(context.Context) error
	Close()
}

// join prepares the routes' topics and starts to join the group. Unless it
// fails, leave must follow.
func join(ctx context.Context, cfg *Config, routes []*route) (_ *member, err error) {
	m := &member{cfg: cfg, routes: routes, ctx: context.WithoutCancel(ctx)}
	m.cluster, err = kafka.Connect(ctx, kafka.Options{
		Brokers: cfg.Brokers, Group: cfg.Group, ClientOptions: cfg.ClientOptions,
		MaxBatchBytes: 4 * cfg.MaxRecordBytes, SpareBytes: cfg.MaxBufferedBytes / 4, Logger: cfg.Logger,
	})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			m.cluster.Close()
		}
	}()

	var sources []string
	for _, r := range routes {
		if err := r.prepare(ctx, m.cluster, time.Now()); err != nil {
			return nil, err
		}
		if len(r.Outputs) > 0 {
			if r.outlets, err = openOutlets(ctx, m.cluster, r.Outputs, cfg.MaxRecordBytes); err != nil {
				return nil, err
			}
		}
		sources = append(sources, r.Topic)
	}
	if err := m.cluster.Watch(ctx, sources); err != nil {
		return nil, err
	}
	if cfg.Broadcast {
		m.group, err = m.cluster.NewBroadcast(ctx, sources, m.assign)
	} else {
		group := m.cluster.NewGroup(kafka.GroupOptions{
			Topics:           sources,
			Eager:            cfg.Balancer == BalanceRange,
			ServerSide:       cfg.Balancer == BalanceServerSide,
			SessionTimeout:   cfg.SessionTimeout,
			RebalanceTimeout: cfg.DrainTimeout + rebalanceMargin,
			Assigned:         m.assign,
			Revoked:          m.revoke,
			Lost:             m.lose,
			Leased:           m.wake,
		})
		m.group = group
		m.checkpointer, err = group.NewCheckpointer(ctx, batchLimits(routes))
	}
	if err != nil {
		return nil, err
	}
	return m, m.group.Join()
}

// batchLimits returns the largest batch for each topic that is written to, or
// nil if there are none.
func batchLimits(routes []*route) func(topic string) int32 {
	limits := map[string]func() int32{}
	for _, r := range routes {
		for _, topic := range r.sides.Topics() {
			limits[topic] = r.maxMessageBytes.Load
		}
		for _, topic := range r.Outputs {
			limits[topic] = func() int32 { return int32(min(r.outlets.topics[topic].MaxMessageBytes, 2*largestRecord)) }
		}
	}
	if len(limits) == 0 {
		return nil
	}
	return func(topic string) int32 {
		if limit := limits[topic]; limit != nil {
			return limit()
		}
		return 1 << 20 // franz-go also asks about no topic at all
	}
}

// supervise does the periodic work until ctx ends.
func (m *member) supervise(ctx context.Context) error {
	checkpoints, inspections := time.NewTicker(m.cfg.CheckpointInterval), time.NewTicker(inspectInterval)
	defer checkpoints.Stop()
	defer inspections.Stop()
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()
	following.Go(func() { m.followEnds(ctx) })
	if group, ok := m.group.(*kafka.Group); ok {
		following.Go(func() { m.postNotes(ctx, group) })
	}
	defer m.beat.Store(nil)
	for {
		m.beat.Store(new(time.Now()))
		select {
		case <-ctx.Done():
			return nil
		case err := <-m.group.Refused():
			return err
		case <-checkpoints.C:
			m.checkpoint()
		case <-inspections.C:
			for _, t := range m.tenures() {
				t.inspect(time.Now())
			}
			m.shareRates() // a topic may have grown
		}
	}
}

// checkpoint asks for one checkpoint of all partitions.
func (m *member) checkpoint() {
	var seats []*kafka.Seat
	for _, t := range m.tenures() {
		seats = append(seats, &t.seat)
	}
	m.checkpointer.Request(seats...)
}

// leave drains all partitions and leaves the group.
func (m *member) leave() {
	m.mu.Lock()
	m.leaving = true
	m.mu.Unlock()
	m.drain(m.partitions())

	ctx, cancel := context.WithTimeout(m.ctx, leavePatience)
	defer cancel()
	if err := m.group.Leave(ctx); err != nil {
		m.cfg.Logger.Warn("cannot leave the group; its partitions move after the session timeout", "error", err)
	}
	m.checkpointer.Purge(ctx)
	m.cluster.Close()
	m.group.Close()
}

func (m *member) assign(assigned map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leaving {
		return
	}
	var added []*partition
	for _, r := range m.routes {
		for _, number := range assigned[r.Topic] {
			added = append(added, r.add(m, number))
		}
	}
	m.assignments.Add(int64(one(len(added) > 0)))
	m.logChange(slog.LevelInfo, "partitions assigned", assigned)
	m.shareMemory()
	m.shareRates()
	for _, p := range added {
		go p.own()
	}
}

func (m *member) revoke(revoked map[string][]int32) {
	if partitions := m.find(revoked); len(partitions) > 0 {
		m.revocations.Add(1)
		m.drain(partitions)
		m.logChange(slog.LevelInfo, "partitions handed over", revoked)
	}
}

func (m *member) lose(lost map[string][]int32) {
	if partitions := m.find(lost); len(partitions) > 0 {
		m.losses.Add(1)
		m.logChange(slog.LevelWarn, "partitions lost; their work since the last checkpoint will be repeated", lost)
		m.remove(partitions)
	}
}

func (m *member) logChange(level slog.Level, msg string, changed map[string][]int32) {
	for topic, numbers := range changed {
		if len(numbers) > 0 {
			m.cfg.Logger.Log(m.ctx, level, msg, "topic", topic, "partitions", numbers)
		}
	}
}

// remove lets partitions go at once, with whatever no checkpoint covers.
func (m *member) remove(partitions []*partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range partitions {
		if t := p.stop(); t != nil {
			t.drop()
		}
		p.route.remove(p)
	}
	m.shareMemory()
	m.shareRates()
}

func (m *member) shareMemory() {
	partitions := m.partitions()
	for _, p := range partitions {
		p.setLimits(core.Limits{
			Bytes:       m.cfg.MaxBufferedBytes / len(partitions),
			WaitingKeys: m.cfg.MaxWaitingKeys / len(partitions),
		})
	}
}

func (m *member) shareRates() {
	for _, r := range m.routes {
		r.limiter.own(len(r.partitions()), m.cluster.Partitions(r.Topic))
	}
}

func (m *member) wake() {
	for _, r := range m.routes {
		r.wake()
	}
}

func (m *member) find(numbers map[string][]int32) (found []*partition) {
	for _, r := range m.routes {
		for _, number := range numbers[r.Topic] {
			if p := r.find(number); p != nil {
				found = append(found, p)
			}
		}
	}
	return found
}

func (m *member) partitions() (all []*partition) {
	for _, r := range m.routes {
		all = append(all, r.partitions()...)
	}
	return all
}

func (m *member) tenures() (all []*tenure) {
	for _, p := range m.partitions() {
		if t := p.tenure.Load(); t != nil {
			all = append(all, t)
		}
	}
	return all
}
