//go:build integration && unix

package main

import (
	"context"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/keyrail/keyrail/handlers/pgschema/pgtest"
	"github.com/keyrail/keyrail/worker"
)

// warmUp transfers go through before the clock starts.
const warmUp = 500

// A path takes transfers from front's outbox to the balances in books, until
// ctx ends.
type path func(ctx context.Context, o options, front, books *pgtest.Database) error

// BenchmarkLedger times -transfers transfers from the first request to the last
// balance, through Kafka and then with the same requests and SQL without it.
func BenchmarkLedger(b *testing.B) {
	postgres := pgtest.Start(b)
	var with, without time.Duration
	var transfers float64
	for b.Loop() {
		with += timePath(b, postgres, throughKafka)
		without += timePath(b, postgres, withoutKafka)
		transfers += float64(*transferCount)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(transfers/with.Seconds(), "transfers/s")
	b.ReportMetric(transfers/without.Seconds(), "transfers/s-without-kafka")
	b.ReportMetric(100*without.Seconds()/with.Seconds(), "%")
}

func timePath(b *testing.B, postgres *pgtest.Server, carry path) time.Duration {
	o, _ := newTopic(b)
	front, books := postgres.NewDatabase(b), postgres.NewDatabase(b)
	api, err := newAPI(b.Context(), front.Pool, o.topic)
	must(b, err)
	_, err = newBooks(b.Context(), books.Pool, o.group)
	must(b, err)
	server := httptest.NewServer(api)
	defer server.Close()

	ctx, stop := context.WithCancel(b.Context())
	var carrier sync.WaitGroup
	defer carrier.Wait()
	defer stop()
	carrier.Go(func() {
		if err := carry(ctx, o, front, books); err != nil && ctx.Err() == nil {
			b.Error(err)
		}
	})

	transfers := newTransfers(warmUp + *transferCount)
	pass := func(from, to int) {
		submit(b, server.URL+"/transfers", transfers[from:to])()
		// Counting rows is too dear to do often, so wait about as long as the rest must take.
		for left := to - applied(books); left > 0 && !b.Failed(); left = to - applied(books) {
			<-time.After(10*time.Millisecond + time.Duration(left)*20*time.Microsecond)
		}
	}
	pass(0, warmUp)
	began := time.Now()
	pass(warmUp, len(transfers))
	took := time.Since(began)
	expectBalances(b, books, transfers)
	return took
}

func throughKafka(ctx context.Context, o options, front, books *pgtest.Database) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return o.relay(ctx, front.Pool) })
	both.Go(func() error { return o.work(ctx, books.Pool) })
	return both.Wait()
}

// withoutKafka hands the outbox's rows straight to the handler, on as many
// goroutines as the worker has.
func withoutKafka(ctx context.Context, o options, front, books *pgtest.Database) error {
	handler, err := newBooks(ctx, books.Pool, o.group)
	if err != nil {
		return err
	}
	all, ctx := errgroup.WithContext(ctx)
	queue := make(chan *worker.Record, warmUp+*transferCount)
	for range books.Config().MaxConns {
		all.Go(func() error {
			for r := range queue {
				if err := handler.Handle(ctx, r); err != nil {
					return err
				}
			}
			return nil
		})
	}
	all.Go(func() error {
		defer close(queue)
		for ticks := time.Tick(100 * time.Millisecond); ; <-ticks {
			rows, _ := front.Query(ctx, "DELETE FROM keyrail_outbox RETURNING seq, key, value")
			records, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*worker.Record, error) {
				r := &worker.Record{Topic: o.topic}
				return r, row.Scan(&r.Offset, &r.Key, &r.Value)
			})
			if err != nil {
				return err
			}
			for _, r := range records {
				queue <- r
			}
		}
	})
	return all.Wait()
}
