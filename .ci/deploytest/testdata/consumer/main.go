// A user's program. It prints the records of "orders", and fails each once.
package main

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

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	w, err := worker.New(worker.Config{
		Brokers: os.Args[1:],
		Group:   "billing",
		Routes: []worker.Route{{
			Topic: "orders",
			Handler: worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
				if r.Attempt == 1 {
					return errors.New("not yet")
				}
				_, err := fmt.Printf("handled %s\n", r.Value)
				return err
			}),
		}},
	})
	if err == nil {
		err = w.Run(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}
