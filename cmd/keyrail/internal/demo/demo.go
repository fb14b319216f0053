// Package demo runs a worker against an embedded broker and tells what
// happened. Only the failures are arranged: the story is read from the
// handler's calls and the side topics.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

const (
	group       = "shop"
	topic       = "orders"
	partitions  = 4
	concurrency = 64

	firstDelay  = 300 * time.Millisecond
	secondDelay = time.Second
	callTimeout = 2 * time.Second

	tick = 100 * time.Millisecond
	// patience is how long an outage may last if no call has ever succeeded.
	patience = 2500 * time.Millisecond
)

var (
	names = retrytopics.Names{Group: group, Source: topic}

	errInterrupted = errors.New("the demo was interrupted")
	errTimeLimit   = errors.New("the time limit was reached")
	errServiceDown = errors.New("the service is down")
)

// Config describes a demo.
type Config struct {
	Orders int
	// TimeLimit ends the work. Running calls get one second more.
	TimeLimit time.Duration
	// Webhook, if set, replaces the built-in handler.
	Webhook worker.Handler
	// Live says that the output is a terminal at least [Width] wide.
	Live bool
}

type demo struct {
	Config
	out     io.Writer
	brokers []string
	worker  *worker.Worker
	history *history
}

// Run runs a demo and writes its story to out. It returns an error unless every
// event finished, some succeeded and every promise held.
func Run(ctx context.Context, out io.Writer, cfg Config) error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, topic))
	if err != nil {
		return fmt.Errorf("start the broker: %w", err)
	}
	defer cluster.Close()

	d := &demo{Config: cfg, out: out, brokers: cluster.ListenAddrs()}
	route := worker.Route{
		Topic:       topic,
		Concurrency: concurrency,
		Timeout:     callTimeout,
		Retry:       retrytopics.List(firstDelay, secondDelay),
	}
	d.history = newHistory(route)
	route.Handler = d.history.watch(shop())
	if cfg.Webhook != nil {
		route.Handler = d.history.watch(cfg.Webhook)
		d.history.ledger.Outage() // the service may fail every call
	}
	d.worker, err = worker.New(worker.Config{
		Brokers:      d.brokers,
		Group:        group,
		Routes:       []worker.Route{route},
		DrainTimeout: time.Second,
		Logger:       slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}

	d.introduce()
	cut := d.work(ctx)
	if cut != nil && !errors.Is(cut, errTimeLimit) && !errors.Is(cut, errServiceDown) {
		return cut
	}
	d.history.tellJourney(out)
	return d.history.judge(out, d.events(), cut)
}

func (d *demo) events() int { return d.Orders * len(steps) }

func (d *demo) introduce() {
	handler := "The handler fails on some events, on purpose."
	if d.Webhook != nil {
		handler = "Each event is posted to your webhook, as JSON."
	}
	fmt.Fprintf(d.out, `keyrail demo: %d events for %d orders, on a broker at %s

Each order is a key with four events: created, paid, packed, shipped.
%s
A failed event is retried after %v and %v, then dead-lettered. The later
events of its order are held until it is through, and other orders go on.

`, d.events(), d.Orders, d.brokers[0], handler, firstDelay, secondDelay)
}

// work produces and consumes the events, and stops the worker. It returns why
// it stopped before they had all finished, if it did.
func (d *demo) work(parent context.Context) error {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(parent))
	defer context.AfterFunc(parent, func() { stop(errInterrupted) })()
	defer time.AfterFunc(d.TimeLimit, func() { stop(errTimeLimit) }).Stop()

	var (
		running sync.WaitGroup
		runErr  error
	)
	finish := func() { stop(nil); running.Wait() }
	defer finish()
	running.Go(func() { runErr = d.worker.Run(ctx); stop(runErr) })

	// The side topics exist once the worker has joined.
	for !d.worker.Stats().Joined {
		if err := sleep(ctx, tick/10); err != nil {
			return err
		}
	}
	side, err := openSideReader(d.brokers, d.history)
	if err != nil {
		return err
	}
	defer side.close()
	running.Go(func() {
		if err := produce(ctx, d.brokers, d.Orders, d.history.ledger); err != nil {
			stop(err)
		}
	})

	cut := d.follow(ctx, side)
	finish()
	if runErr != nil {
		return runErr
	}
	if err := side.readDeadLettersToEnd(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	return cut
}

// follow shows the progress until all events have finished.
func (d *demo) follow(ctx context.Context, side *sideReader) error {
	table := startProgress(d.out, d.events(), d.Live)
	defer table.end()

	lastHope := time.Now()
	for {
		if err := sleep(ctx, tick); err != nil {
			return err
		}
		if err := side.readArrived(); err != nil {
			return err
		}
		route := d.worker.Stats().Routes[0]
		table.update(route)
		if !route.Outage || route.Succeeded > 0 {
			lastHope = time.Now()
		}
		switch {
		case finished(route.Counts) >= d.events():
			return nil
		case time.Since(lastHope) > patience:
			return errServiceDown
		}
		for _, p := range route.Partitions {
			if p.Halted != "" {
				return fmt.Errorf("partition %d halted: %s", p.Partition, p.Halted)
			}
		}
	}
}

func finished(c worker.Counts) int { return int(c.Succeeded + c.Skipped + c.DeadLettered) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
