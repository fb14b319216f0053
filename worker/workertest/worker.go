package workertest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/internal/link"
	"github.com/keyrail/keyrail/worker/internal/testhook"
)

// A Worker is a worker on a [Cluster], through all its restarts. Its results and
// dead letters are those of its whole group.
type Worker struct {
	// Worker is the instance that started last, for its Stats and its controls.
	*worker.Worker

	cluster *Cluster
	cfg     worker.Config
	history *history
	process *process // nil while stopped
}

// Start runs a worker until the test ends, and returns once it has joined its
// group. It creates the routes' topics and outputs, and replaces cfg's Brokers
// and ClientOptions. Group is "test" by default. Without a Logger, the last
// warnings and errors are shown if the test fails.
func (c *Cluster) Start(cfg worker.Config) *Worker {
	c.t.Helper()
	c.enter()
	cfg.Brokers, cfg.Group, cfg.Routes = c.Brokers(), cmp.Or(cfg.Group, "test"), slices.Clone(cfg.Routes)
	h := c.groups[cfg.Group]
	if h == nil || cfg.Broadcast {
		h = newHistory()
		c.t.Cleanup(func() {
			if tail := h.logTail(); c.t.Failed() && tail != "" {
				c.t.Logf("the log of group %s ends:\n%s", cfg.Group, tail)
			}
		})
	}
	if !cfg.Broadcast {
		c.groups[cfg.Group] = h
	}
	cfg.CheckpointInterval = cmp.Or(cfg.CheckpointInterval, c.clock.checkpointInterval)
	w := &Worker{cluster: c, cfg: cfg, history: h}
	h.workers = append(h.workers, w)
	c.t.Cleanup(func() {
		if p := w.process; p != nil {
			p.stop()
			p.cancelCalls()
			<-p.done
		}
	})
	w.start()
	return w
}

func (w *Worker) start() {
	c := w.cluster
	c.t.Helper()
	p := &process{link: link.New(c.network.DialContext), done: make(chan struct{})}
	p.killed, p.cancelCalls = context.WithCancel(c.ctx)
	cfg := w.cfg
	cfg.ClientOptions = []kgo.Opt{kgo.Dialer(p.link.Dial), kgo.WithHooks(slowCommits{})}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.NewTextHandler(processLog{p, w.history}, &slog.HandlerOptions{Level: slog.LevelWarn})))
	_, err := worker.New(cfg) // while a nil function is still in sight
	c.must("configure the worker", err)
	cfg.Routes = slices.Clone(cfg.Routes)
	for i, r := range cfg.Routes {
		cfg.Routes[i] = w.watched(r, p)
		for _, topic := range append([]string{r.Topic}, r.Outputs...) {
			c.ensureTopic(topic)
		}
		if cfg.Broadcast {
			w.history.from[r.Topic] = c.ends(r.Topic)
		}
	}
	instance, err := worker.New(cfg)
	c.must("configure the worker", err)
	hooks.Observe(instance, func(record *worker.Record, j testhook.Judgement) {
		j.Withdrawn = j.Err != nil && p.killed.Err() != nil
		result := newResult(record, j)
		if result.finished {
			c.idle.finished(record)
		}
		w.history.add(result)
	})

	var ctx context.Context
	ctx, p.stop = context.WithCancel(c.ctx)
	c.running.Add(1)
	c.runs.Go(func() {
		defer close(p.done)
		defer c.running.Add(-1)
		p.err = instance.Run(ctx)
	})
	w.Worker, w.process = instance, p
	w.await("the worker to join its group", func() bool { return instance.Stats().Joined }, w.failure)
}

// watched returns r with a handler that the history follows and a crash cancels.
func (w *Worker) watched(r worker.Route, p *process) worker.Route {
	watch := func(ctx context.Context, records []*worker.Record, call func(context.Context) error) error {
		ctx, cancel := context.WithCancel(ctx)
		defer context.AfterFunc(p.killed, cancel)()
		return w.history.during(records, func() error { return call(ctx) })
	}
	if next := r.Batch.Handler; next != nil {
		r.Batch.Handler = worker.BatchHandlerFunc(func(ctx context.Context, records []*worker.Record) error {
			return watch(ctx, slices.Clone(records), func(ctx context.Context) error { return next.HandleBatch(ctx, records) })
		})
	}
	if next := r.Handler; next != nil {
		r.Handler = worker.HandlerFunc(func(ctx context.Context, record *worker.Record) error {
			return watch(ctx, []*worker.Record{record}, func(ctx context.Context) error { return next.Handle(ctx, record) })
		})
	}
	return r
}

// Stop shuts the worker down as SIGTERM would: running calls finish, progress is
// committed, and nothing will be repeated. A stopped worker stays as it is.
func (w *Worker) Stop() {
	w.cluster.t.Helper()
	w.cluster.enter()
	if p := w.process; p != nil {
		p.stop()
		<-p.done
		w.process = nil
		w.cluster.must("run the worker", p.err)
	}
}

// Crash stops the worker as kill -9 would: nothing more is committed, so what it
// has done since its last checkpoint will be repeated. Running calls have their
// contexts cancelled. The next worker waits out this one's SessionTimeout.
func (w *Worker) Crash() {
	c, p := w.cluster, w.process
	c.t.Helper()
	if p == nil {
		return
	}
	p.link.Cut()
	// A paused route starts no call while the end of Run's context gets round.
	for _, r := range w.cfg.Routes {
		c.must("crash the worker", w.Pause(r.Topic))
	}
	p.cancelCalls()
	w.Stop()
	for _, r := range w.cfg.Routes {
		if r.AtMostOnce { // what it has committed and not called is lost
			from, commits := c.ends(r.Topic), w.commits()[r.Topic]
			for partition := range from {
				from[partition] = commits[int32(partition)].Offset
			}
			w.history.from[r.Topic] = from
		}
	}
}

// Restart stops the worker, if it is running, and starts a new one with the same
// configuration and handlers.
func (w *Worker) Restart() {
	w.cluster.t.Helper()
	w.Stop()
	w.start()
}
