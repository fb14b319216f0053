// Unpaid cancels orders that are not paid in time. It needs only Go:
//
//	go run ./cmd/examples/unpaid
//
// The shop sends each order with a second record that is due at its deadline.
// That one waits in Kafka without holding up the order's key, and when it is
// due it runs after every payment that was written by then.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/publish"
)

const topic = "orders"

var orders = []string{"order-1", "order-2", "order-3"}

func main() {
	if err := run(context.Background(), os.Stdout, 3*time.Second); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, timeToPay time.Duration) error {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, topic))
	if err != nil {
		return err
	}
	defer broker.Close()

	shop, err := publish.New(publish.Config{Brokers: broker.ListenAddrs()})
	if err != nil {
		return err
	}
	defer shop.Close()
	if err := shop.Send(ctx, events(timeToPay)...); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w, err := worker.New(worker.Config{
		Brokers: broker.ListenAddrs(),
		Group:   "unpaid",
		Logger:  slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Routes:  []worker.Route{route(out, stop)},
	})
	if err != nil {
		return err
	}
	return w.Run(ctx)
}

// events places the orders, and pays all but the second.
func events(timeToPay time.Duration) (all []publish.Record) {
	event := func(order, step string, delay time.Duration) publish.Record {
		return publish.Record{Topic: topic, Key: []byte(order), Value: []byte(step), Delay: delay}
	}
	for _, order := range orders {
		all = append(all, event(order, "placed", 0), event(order, "deadline", timeToPay))
	}
	return append(all, event("order-1", "paid", 0), event("order-3", "paid", 0))
}

func route(out io.Writer, done func()) worker.Route {
	return worker.Route{
		Topic:     topic,
		Scheduled: true,
		Handler:   &book{out: out, paid: map[string]bool{}, open: len(orders), done: done},
	}
}

// A book stands in for the shop's database.
type book struct {
	out  io.Writer
	done func() // ends the example after the last deadline

	mu   sync.Mutex
	paid map[string]bool
	open int
}

func (b *book) Handle(_ context.Context, r *worker.Record) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	order, news := string(r.Key), string(r.Value)
	switch news {
	case "paid":
		b.paid[order] = true
	case "deadline":
		if news = "cancelled: not paid in time"; b.paid[order] {
			news = "kept: paid in time"
		}
		if b.open--; b.open == 0 {
			b.done()
		}
	}
	_, err := fmt.Fprintln(b.out, time.Now().Format(time.TimeOnly), order, news)
	return err
}
