package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/keyrail/keyrail/worker"
)

const (
	group      = "keyrail-bench"
	topic      = "keyrail-bench"
	partitions = 4

	tick = 100 * time.Millisecond
)

// measure runs a worker at one concurrency, on a broker of its own so that
// memory is given back. It reports the share of the step that has passed.
func measure(parent context.Context, cfg Config, concurrency int, progress func(share float64)) (point, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, topic))
	if err != nil {
		return point{}, fmt.Errorf("start the broker: %w", err)
	}
	defer cluster.Close()

	log := &callLog{next: cfg.Handler, opened: time.Now()}
	w, err := worker.New(worker.Config{
		Brokers: cluster.ListenAddrs(),
		Group:   group,
		Routes:  []worker.Route{{Topic: topic, Handler: log, Concurrency: concurrency, Timeout: cfg.Timeout}},
		Logger:  slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return point{}, err
	}

	ctx, stop := context.WithCancelCause(parent)
	var running sync.WaitGroup
	spent := make(chan struct{})
	running.Go(func() { stop(w.Run(ctx)) })
	running.Go(func() {
		if err := feed(ctx, cluster.ListenAddrs(), cfg, concurrency, log.ended); err != nil {
			stop(err)
		}
		close(spent)
	})
	from, to, err := watch(ctx, log, cfg.Step, spent, progress)
	stop(nil)
	running.Wait() // for the calls that began inside the window
	if err != nil {
		return point{}, err
	}

	p := log.summarize(from, to)
	if p.calls == 0 {
		return point{}, errors.New("the records ran out before a call was measured: use a smaller value")
	}
	p.concurrency = concurrency
	return p, nil
}

// watch returns the window to measure. It opens a quarter of a step after the
// first call has ended. It lasts a step and until a call has ended in it, or
// until the feed is spent.
func watch(ctx context.Context, log *callLog, step time.Duration, spent <-chan struct{}, progress func(float64)) (from, to time.Duration, err error) {
	for log.ended() == 0 {
		if err := sleep(ctx, tick/20); err != nil {
			return 0, 0, err
		}
	}
	first := log.now()
	from = first + step/4
	for end := from + step; log.now() < end || log.lastEnd() <= from; {
		progress(float64(log.now()-first) / float64(end-first))
		select {
		case <-time.After(min(tick, max(end-log.now(), time.Millisecond))):
		case <-spent:
			now := log.now()
			return first + (now-first)/5, now, context.Cause(ctx)
		case <-ctx.Done():
			return 0, 0, context.Cause(ctx)
		}
	}
	return from, log.now(), nil
}
