package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/handlers/inbox"
	"github.com/keyrail/keyrail/worker"
)

// post is not idempotent: only the inbox keeps a repeat from moving money twice.
// Taking the two accounts in order of name rules out deadlocks.
const post = `
	INSERT INTO balances SELECT * FROM (VALUES ($1::text, -$3::bigint), ($2, $3)) AS entries ORDER BY 1
	ON CONFLICT (account) DO UPDATE SET cents = balances.cents + excluded.cents`

// newBooks returns the handler that applies transfers to the balances.
func newBooks(ctx context.Context, db *pgxpool.Pool, group string) (worker.Handler, error) {
	in, err := inbox.Open(ctx, db, inbox.Config{Group: group})
	if err != nil {
		return nil, err
	}
	_, err = db.Exec(ctx, "CREATE TABLE IF NOT EXISTS balances (account text PRIMARY KEY, cents bigint NOT NULL)")
	return handlers.JSON(func(ctx context.Context, r *worker.Record, t *transfer) error {
		if t == nil {
			return worker.Skip("tombstone")
		}
		if err := t.check(); err != nil {
			return worker.Permanent(err)
		}
		return in.Do(ctx, r, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, post, t.From, t.To, t.Cents)
			return err
		})
	}), err
}
