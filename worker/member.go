package worker

import (
	"context"
	"log/slog"
	"sync"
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
	group        *kafka.Group
	checkpointer *kafka.Checkpointer

	mu      sync.Mutex // held while partitions are added or removed
	leaving bool
}

// join prepares the routes' topics and starts to join the group. Unless it
// fails, leave must follow.
func join(ctx context.Context, cfg *Config, routes []*route) (_ *member, err error) {
	m := &member{cfg: cfg, routes: routes, ctx: context.WithoutCancel(ctx)}
	m.cluster, err = kafka.Connect(ctx, kafka.Options{
		Brokers: cfg.Brokers, Group: cfg.Group, ClientOptions: cfg.ClientOptions,
		MaxBatchBytes: 4 * cfg.MaxRecordBytes, Logger: cfg.Logger,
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
	writers := map[string]*route{}
	for _, r := range routes {
		if err := r.prepare(ctx, m.cluster, time.Now()); err != nil {
			return nil, err
		}
		sources = append(sources, r.Topic)
		for _, topic := range r.sides.Topics() {
			writers[topic] = r
		}
	}
	m.group = m.cluster.NewGroup(kafka.GroupOptions{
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
	if m.checkpointer, err = m.group.NewCheckpointer(ctx, batchLimits(writers)); err != nil {
		return nil, err
	}
	return m, m.group.Join()
}

// batchLimits returns the largest batch for each side topic, or nil if there
// are none.
func batchLimits(writers map[string]*route) func(topic string) int32 {
	if len(writers) == 0 {
		return nil
	}
	return func(topic string) int32 {
		if r := writers[topic]; r != nil {
			return r.maxMessageBytes.Load()
		}
		return 1 << 20 // franz-go also asks about no topic at all
	}
}

// supervise does the periodic work until ctx ends.
func (m *member) supervise(ctx context.Context) error {
	checkpoints, inspections := time.NewTicker(m.cfg.CheckpointInterval), time.NewTicker(inspectInterval)
	defer checkpoints.Stop()
	defer inspections.Stop()
	for {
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
	m.logChange(slog.LevelInfo, "partitions assigned", assigned)
	m.shareMemory()
	for _, p := range added {
		go p.own()
	}
}

func (m *member) revoke(revoked map[string][]int32) {
	if partitions := m.find(revoked); len(partitions) > 0 {
		m.drain(partitions)
		m.logChange(slog.LevelInfo, "partitions handed over", revoked)
	}
}

func (m *member) lose(lost map[string][]int32) {
	if partitions := m.find(lost); len(partitions) > 0 {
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
