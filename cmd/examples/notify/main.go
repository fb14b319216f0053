// Notify sends SMS and email from one topic, each with its own pool and rate
// limit. It needs only Go:
//
//	go run ./cmd/examples/notify
//
// Each kind has a group of its own that skips the other kind, so the slow SMS
// gateway never holds up an email.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"golang.org/x/sync/errgroup"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/publish"
)

const topic = "notifications"

// A channel is one kind of message and what its gateway allows.
type channel struct {
	kind        string
	latency     time.Duration
	concurrency int
	perSecond   float64
}

var channels = []channel{
	{kind: "sms", latency: 35 * time.Millisecond, concurrency: 2, perSecond: 20},
	{kind: "email", latency: 20 * time.Millisecond, concurrency: 3, perSecond: 100},
}

func main() {
	if err := run(context.Background(), os.Stdout, 60); err != nil {
		log.Fatal(err)
	}
}

// run sends each of the users a message of each kind.
func run(ctx context.Context, out io.Writer, users int) error {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, topic))
	if err != nil {
		return err
	}
	defer broker.Close()

	sender, err := publish.New(publish.Config{Brokers: broker.ListenAddrs()})
	if err != nil {
		return err
	}
	defer sender.Close()
	if err := sender.Send(ctx, messages(users)...); err != nil {
		return err
	}

	report := log.New(out, "", 0)
	workers, ctx := errgroup.WithContext(ctx)
	for _, c := range channels {
		workers.Go(func() error { return c.deliver(ctx, broker.ListenAddrs(), users, report) })
	}
	return workers.Wait()
}

func messages(users int) (all []publish.Record) {
	for user := range users {
		for _, c := range channels {
			all = append(all, publish.Record{
				Topic: topic, Key: fmt.Append(nil, "user-", user), Value: []byte("Your parcel is on its way."),
				Headers: []publish.Header{{Key: "kind", Value: []byte(c.kind)}},
			})
		}
	}
	return all
}

// worker describes the channel's worker, which calls sent after each message.
func (c channel) worker(sent func()) worker.Config {
	return worker.Config{
		Group: "notify-" + c.kind,
		Routes: []worker.Route{{
			Topic:       topic,
			Filter:      handlers.HeaderIs("kind", c.kind),
			Concurrency: c.concurrency,
			RateLimit:   worker.RateLimit{PerSecond: c.perSecond, WholeGroup: true},
			Handler: worker.HandlerFunc(func(context.Context, *worker.Record) error {
				time.Sleep(c.latency) // the gateway
				sent()
				return nil
			}),
		}},
	}
}

// deliver runs the channel's worker until it has sent n messages.
func (c channel) deliver(ctx context.Context, brokers []string, n int, report *log.Logger) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var sent atomic.Int64
	cfg := c.worker(func() {
		if sent.Add(1) == int64(n) {
			stop()
		}
	})
	cfg.Brokers = brokers
	cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	w, err := worker.New(cfg)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := w.Run(ctx); err != nil {
		return err
	}
	report.Printf("%s: sent %d in %.2f s, at most %d at once and %g a second",
		c.kind, w.Stats().Succeeded, time.Since(began).Seconds(), c.concurrency, c.perSecond)
	return nil
}
