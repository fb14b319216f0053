// Ledger moves money exactly once, from an HTTP request in one database to the
// balances in another, whatever dies in between. Each role is a process:
//
//	ledger api      records a transfer and its outbox row in one transaction
//	ledger relay    moves the outbox to Kafka
//	ledger worker   applies each transfer to the balances, through an inbox
//
// DATABASE_URL names the api's and the relay's database, or the worker's.
// docs/exactly-once.md has a walk-through.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/publish"
	"github.com/keyrail/keyrail/worker/publish/outbox"
)

type options struct {
	brokers, topic, group, listen string
	sessionTimeout                time.Duration
}

var roles = map[string]func(options, context.Context, *pgxpool.Pool) error{
	"api": options.serve, "relay": options.relay, "worker": options.work,
}

func main() {
	var o options
	flags := flag.NewFlagSet("ledger api|relay|worker", flag.ExitOnError)
	flags.StringVar(&o.brokers, "brokers", "localhost:9092", "brokers, separated by commas")
	flags.StringVar(&o.topic, "topic", "transfers", "topic, which must exist")
	flags.StringVar(&o.group, "group", "ledger", "the worker's consumer group")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "the api's address")
	flags.DurationVar(&o.sessionTimeout, "session-timeout", 10*time.Second, "how long the group waits for a dead worker")
	if len(os.Args) < 2 || roles[os.Args[1]] == nil {
		flags.Usage()
		os.Exit(2)
	}
	_ = flags.Parse(os.Args[2:]) // exits on an error
	if err := run(o, os.Args[1]); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(o options, role string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	url := os.Getenv("DATABASE_URL")
	db, err := pgxpool.New(ctx, url)
	if url == "" || err != nil {
		// pgx's error quotes the URL, which may hold a password.
		return errors.New("DATABASE_URL is missing or malformed: use postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	defer db.Close()
	return roles[role](o, ctx, db)
}

func (o options) serve(ctx context.Context, db *pgxpool.Pool) error {
	handler, err := newAPI(ctx, db, o.topic)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s/transfers\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second}
	// A client that is cut off sends its transfer again, with the same id.
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (o options) relay(ctx context.Context, db *pgxpool.Pool) error {
	box, err := outbox.Open(ctx, db, outbox.Config{})
	if err != nil {
		return err
	}
	_, err = box.Relay(ctx, outbox.RelayConfig{Publisher: publish.Config{Brokers: strings.Split(o.brokers, ",")}})
	return err
}

func (o options) work(ctx context.Context, db *pgxpool.Pool) error {
	handler, err := newBooks(ctx, db, o.group)
	if err != nil {
		return err
	}
	w, err := worker.New(worker.Config{
		Brokers:        strings.Split(o.brokers, ","),
		Group:          o.group,
		SessionTimeout: o.sessionTimeout,
		Routes: []worker.Route{{
			Topic:       o.topic,
			Handler:     handler,
			Concurrency: int(db.Config().MaxConns),
			// A transfer that was accepted is never given up.
			Retry: retrytopics.List(200*time.Millisecond, time.Second, 5*time.Second).WithLimit(retrytopics.Forever),
		}},
	})
	if err != nil {
		return err
	}
	return w.Run(ctx)
}
