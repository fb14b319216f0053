package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/keyrail/keyrail/worker"
)

func charge(_ context.Context, account, amount []byte) error {
	if len(amount) == 0 {
		return worker.Permanent(errors.New("no amount")) // no retry can help
	}
	_, err := fmt.Printf("charged %s to %s\n", amount, account)
	return err
}

func run(ctx context.Context) error {
	w, err := worker.New(worker.Config{
		Brokers: []string{"localhost:9092"},
		Group:   "billing",
		Routes: []worker.Route{{
			Topic:       "orders",
			Concurrency: 256, // calls at once on this instance; zero means one per partition
			Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
				return charge(ctx, r.Key, r.Value)
			}),
		}},
	})
	if err != nil {
		return err
	}
	return w.Run(ctx) // drains and returns nil when ctx ends
}

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		log.Print(err)
	}
}
