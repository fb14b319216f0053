// Package inbox makes a record's effect on a Postgres database happen once. The
// handler works in a transaction that also records the record's id, so a repeat
// finds the id and is skipped, and a failure leaves neither behind.
package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/keyrail/keyrail/handlers/dedup"
	"github.com/keyrail/keyrail/worker"
)

const (
	// One success in pruneEvery deletes up to pruneRows expired ids, so that
	// pruning outpaces any rate of records and needs no goroutine.
	pruneEvery = 256
	pruneRows  = 4 * pruneEvery

	uniqueViolation = "23505"
)

// Config describes an inbox. Group is required; the zero value of any other
// field is its default.
type Config struct {
	// Group is the consumer group. Groups that share a table each handle a record.
	Group string
	// Table is "table" or "schema.table"; "keyrail_inbox" by default.
	Table string
	// Retention is how long an id is kept at least; 14 days by default. A repeat
	// that comes later may have its effect again.
	Retention time.Duration
	// Logger is [slog.Default] by default.
	Logger *slog.Logger
}

// An Inbox is safe for concurrent use.
type Inbox struct {
	cfg       Config
	db        *pgxpool.Pool
	table     string // quoted
	successes atomic.Uint64
}

// Open checks the inbox's table, and creates it if it is missing. Each running
// call holds one of db's connections, so size db for the route's concurrency.
func Open(ctx context.Context, db *pgxpool.Pool, cfg Config) (*Inbox, error) {
	cfg.Retention, cfg.Logger = cmp.Or(cfg.Retention, 14*24*time.Hour), cmp.Or(cfg.Logger, slog.Default())
	switch {
	case cfg.Group == "":
		return nil, errors.New("Config.Group is empty: name the consumer group")
	case cfg.Retention < time.Millisecond:
		return nil, fmt.Errorf("Config.Retention is %v: use 1ms or more, or 0 for the default", cfg.Retention)
	}
	table, err := describe(cfg.Table)
	if err != nil {
		return nil, fmt.Errorf("Config.Table: %w", err)
	}
	if err := table.Ensure(ctx, db, cfg.Logger); err != nil {
		return nil, err
	}
	return &Inbox{cfg: cfg, db: db, table: table.Name}, nil
}

// Handler returns a handler that runs each record through [Inbox.Do].
func (in *Inbox) Handler(handle func(ctx context.Context, tx pgx.Tx, r *worker.Record) error) worker.Handler {
	return worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
		return in.Do(ctx, r, func(tx pgx.Tx) error { return handle(ctx, tx, r) })
	})
}

// Do calls effect in a transaction that records r's id, and commits if it
// returns nil. effect must neither commit nor roll back. Only what it does
// through tx happens once.
//
// Return Do's error from the handler: it is [dedup.ErrDuplicate] if r was
// handled before, and [worker.Unavailable] if the database is down.
func (in *Inbox) Do(ctx context.Context, r *worker.Record, effect func(tx pgx.Tx) error) error {
	conn, err := in.db.Acquire(ctx)
	if err != nil {
		return worker.Unavailable(fmt.Errorf("connect to the inbox's database: %w", err))
	}
	defer conn.Release()

	tx, err := in.claim(ctx, conn, r)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // a failure closes the connection, which also rolls back

	if err = effect(tx); err == nil {
		err = commit(ctx, tx)
	}
	if err != nil {
		// pgx also closes the connection of a call that runs out of time, and
		// that may be the record's fault.
		if conn.Conn().IsClosed() && ctx.Err() == nil || refusesAllWork(err) {
			return worker.Unavailable(err)
		}
		return err
	}
	if in.successes.Add(1)%pruneEvery == 1 {
		in.prune(ctx, conn)
	}
	return nil
}

// claim begins a transaction and inserts r's key, in one round trip. If another
// transaction has inserted the key, it waits to see whether that one commits.
func (in *Inbox) claim(ctx context.Context, conn *pgxpool.Conn, r *worker.Record) (pgx.Tx, error) {
	// The query that begins a transaction takes no parameters; these two values
	// are only digits.
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: fmt.Sprintf(
		"BEGIN; INSERT INTO %s (digest, expires_at) VALUES ('%s', now() + interval '%d milliseconds')",
		in.table, dedup.KeyOf(in.cfg.Group, r), in.cfg.Retention.Milliseconds())})
	if err == nil {
		return tx, nil
	}
	// If this fails too, the pool discards the connection.
	_, _ = conn.Exec(ctx, "ROLLBACK")
	if sqlState(err) == uniqueViolation {
		return nil, dedup.ErrDuplicate
	}
	return nil, worker.Unavailable(fmt.Errorf("record the id in %s: %w", in.table, err))
}

func commit(ctx context.Context, tx pgx.Tx) error {
	switch err := tx.Commit(ctx); {
	case err == nil:
		return nil
	case errors.Is(err, pgx.ErrTxClosed):
		return errors.New("the handler ended the inbox's transaction: return nil to commit, or an error to roll back")
	case errors.Is(err, pgx.ErrTxCommitRollback):
		return errors.New("the handler returned nil after one of its statements failed: return that error, or run the statement in tx.Begin")
	default:
		return fmt.Errorf("commit the inbox's transaction: %w", err)
	}
}

func (in *Inbox) prune(ctx context.Context, conn *pgxpool.Conn) {
	_, err := conn.Exec(ctx, fmt.Sprintf(`DELETE FROM %[1]s WHERE ctid = ANY (ARRAY (
		SELECT ctid FROM %[1]s WHERE expires_at < now() ORDER BY expires_at LIMIT %[2]d FOR UPDATE SKIP LOCKED))`, in.table, pruneRows))
	if err != nil && ctx.Err() == nil {
		in.cfg.Logger.Warn("could not prune the inbox; will try again", "table", in.table, "error", err)
	}
}

// refusesAllWork reports whether a server that is up has run out of disk, memory
// or connections, or has become a read-only standby.
func refusesAllWork(err error) bool {
	state := sqlState(err)
	return strings.HasPrefix(state, "53") || state == "25006"
}

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}
