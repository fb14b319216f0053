package e2e

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/internal/link"
)

// A member is a running worker.
type member struct {
	*worker.Worker
	*link.Link

	group   *group
	cancel  context.CancelFunc
	done    chan struct{}
	err     error // what Run returned, once done is closed
	awaited bool
	calls   atomic.Int64

	mu   sync.Mutex
	peak load
}

// A load is what a worker holds, over all its partitions.
type load struct{ BufferedBytes, WaitingKeys, HeldRecords, Running int }

// Start runs a new worker with the group's Config.
func (g *group) Start() *member {
	g.t.Helper()
	m := &member{group: g, Link: link.New(g.dial), done: make(chan struct{})}
	cfg := g.Config
	cfg.Logger = slog.New(slog.NewTextHandler(&g.Log, &slog.HandlerOptions{Level: slog.LevelDebug})).With("worker", len(g.members))
	cfg.ClientOptions = append(slices.Clip(cfg.ClientOptions), kgo.Dialer(m.Dial))
	cfg.Routes = slices.Clone(cfg.Routes)
	for i, r := range cfg.Routes {
		if r.Handler != nil { // a batch handler watches its own records
			cfg.Routes[i].Handler = m.sampling(g.watch(r.Handler))
		}
	}
	var err error
	m.Worker, err = worker.New(cfg)
	g.must("configure a worker", err)

	var ctx context.Context
	ctx, m.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(m.done)
		m.err = m.Run(ctx)
	}()
	g.members = append(g.members, m)
	return m
}

// Wait returns what Run returns, without asking it to.
func (m *member) Wait() error {
	m.group.t.Helper()
	m.awaited = true
	select {
	case <-m.done:
	case <-time.After(patience):
		m.group.t.Fatalf("waited %v for Run to return", patience)
	}
	return m.err
}

// Stop ends the worker's context and waits for a clean return.
func (m *member) Stop() {
	m.group.t.Helper()
	m.cancel()
	m.group.must("run a worker", m.Wait())
}

func (m *member) mustBeWell() {
	m.group.t.Helper()
	if m.returned() && !m.awaited {
		m.group.t.Fatalf("Run returned unasked: %v", m.err)
	}
}

func (m *member) returned() bool {
	select {
	case <-m.done:
		return true
	default:
		return false
	}
}

// Partitions returns the state of the worker's partitions, of all routes.
func (m *member) Partitions() []worker.PartitionStats {
	var all []worker.PartitionStats
	for _, r := range m.Stats().Routes {
		all = append(all, r.Partitions...)
	}
	return all
}

// AwaitWorking waits until the worker has made a call.
func (m *member) AwaitWorking() {
	m.group.t.Helper()
	m.group.Await("a new worker's first call", func() bool { return m.calls.Load() > 0 })
}

// AwaitHalted waits until a partition halts, and returns the reason.
func (m *member) AwaitHalted() (reason string) {
	m.group.t.Helper()
	m.group.Await("a partition to halt", func() bool {
		for _, p := range m.Partitions() {
			reason += p.Halted
		}
		return reason != ""
	})
	return reason
}

// Load returns what the worker holds now.
func (m *member) Load() (l load) {
	for _, p := range m.Partitions() {
		l.BufferedBytes += p.BufferedBytes
		l.WaitingKeys += p.WaitingKeys
		l.HeldRecords += p.HeldRecords
		l.Running += p.Running
	}
	return l
}

// Peak returns the most of each part of the load that was ever sampled.
func (m *member) Peak() load {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.peak
}

// sampling returns a handler that samples the load now and then. Polling would
// miss the peaks, since fake time stands still while a worker is busy.
func (m *member) sampling(next worker.Handler) worker.HandlerFunc {
	return func(ctx context.Context, r *worker.Record) error {
		if m.calls.Add(1)%32 == 0 {
			m.sample()
		}
		return next.Handle(ctx, r)
	}
}

func (m *member) sample() {
	now := m.Load()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peak = load{
		BufferedBytes: max(m.peak.BufferedBytes, now.BufferedBytes),
		WaitingKeys:   max(m.peak.WaitingKeys, now.WaitingKeys),
		HeldRecords:   max(m.peak.HeldRecords, now.HeldRecords),
		Running:       max(m.peak.Running, now.Running),
	}
}

// ExpectRefusal starts a worker, whose Run must fail before any call with an
// error that mentions each of the parts.
func (g *group) ExpectRefusal(parts ...string) {
	g.t.Helper()
	g.Produce(event("a", "ok"))
	m := g.Start()
	m.awaited = true
	g.Await("a refusal", func() bool { return m.returned() || m.calls.Load() > 0 })
	if m.calls.Load() > 0 || m.err == nil {
		g.t.Fatal("the worker did not refuse to start")
	}
	expectMentions(g.t, "the refusal", m.err.Error(), parts...)
}
