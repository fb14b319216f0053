//go:build integration && unix

package inbox_test

import (
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/keyrail/keyrail/handlers/dedup"
	"github.com/keyrail/keyrail/handlers/inbox"
	"github.com/keyrail/keyrail/handlers/pgschema/pgtest"
	"github.com/keyrail/keyrail/worker"
)

//go:embed testdata/v1_rows.sql
var rowsV1 string

type rig struct {
	*testing.T
	postgres *pgtest.Server
	db       *pgtest.Database
}

func TestInbox(t *testing.T) {
	postgres := pgtest.Start(t)
	for name, test := range map[string]func(*rig){
		"version 1 ids are recognised":         readsVersion1,
		"copies at once have one effect":       copiesRace,
		"a failure leaves nothing behind":      failuresRollBack,
		"groups and topics do not share ids":   scopesIDs,
		"a database that is down":              outlastsCrash,
		"expired ids are pruned":               prunes,
		"a table of another kind is refused":   checksTable,
		"many workers create the table":        opensAtOnce,
		"a table's name is only a name":        quotesTableName,
		"a timeout is a failure of its record": timeoutIsOrdinary,
	} {
		t.Run(name, func(t *testing.T) {
			r := &rig{t, postgres, postgres.NewDatabase(t)}
			r.db.Run("CREATE TABLE effects (n bigint)")
			test(r)
		})
	}
}

func (r *rig) tryOpen(cfg inbox.Config) (*inbox.Inbox, error) {
	cfg.Logger = slog.New(slog.NewTextHandler(r.Output(), nil))
	return inbox.Open(r.Context(), r.db.Pool, cfg)
}

func (r *rig) open(cfg inbox.Config) *inbox.Inbox {
	in, err := r.tryOpen(cfg)
	if err != nil {
		r.Fatal(err)
	}
	return in
}

var billing = inbox.Config{Group: "billing"}

func record(offset int64) *worker.Record {
	return &worker.Record{Topic: "orders", Offset: offset, Timestamp: time.UnixMilli(1_700_000_000_000)}
}

func effect(ctx context.Context, tx pgx.Tx, r *worker.Record) error {
	_, err := tx.Exec(ctx, "INSERT INTO effects VALUES ($1)", r.Offset)
	return err
}

func (r *rig) expect(in *inbox.Inbox, record *worker.Record, want error) {
	r.Helper()
	if err := in.Handler(effect).Handle(r.Context(), record); !errors.Is(err, want) {
		r.Fatalf("got %v, want %v", err, want)
	}
}

func (r *rig) expectEffects(want int) {
	r.Helper()
	if got := r.db.Int("SELECT count(*) FROM effects"); got != want {
		r.Errorf("%d effects, want %d", got, want)
	}
}

func readsVersion1(r *rig) {
	r.db.Run(schemaV1 + rowsV1)
	in := r.open(billing)
	r.expect(in, record(1), worker.ErrSkipped)
	r.expect(in, record(2), nil)
	r.expectEffects(1)
	if n := r.db.Stat().NewConnsCount(); n != 1 {
		r.Errorf("%d connections were opened: a duplicate must not cost one", n)
	}
}

func copiesRace(r *rig) {
	for _, outcome := range []error{nil, errors.New("failed")} {
		in, copied := r.open(billing), record(int64(r.db.Int("SELECT count(*) FROM effects")))
		second := make(chan error, 1)
		_ = in.Do(r.Context(), copied, func(tx pgx.Tx) error {
			go func() { second <- in.Handler(effect).Handle(r.Context(), copied) }()
			pgtest.Await(r, "the second copy to wait for the first", func() bool {
				return r.db.Int("SELECT count(*) FROM pg_locks WHERE NOT granted") > 0
			})
			return errors.Join(effect(r.Context(), tx, copied), outcome)
		})
		if err := <-second; errors.Is(err, dedup.ErrDuplicate) != (outcome == nil) {
			r.Errorf("after %v, the second copy gives %v", outcome, err)
		}
	}
	r.expectEffects(2)
}

func failuresRollBack(r *rig) {
	in, ctx := r.open(billing), r.Context()
	for text, fail := range map[string]func(pgx.Tx) error{
		"no stock":          func(pgx.Tx) error { return errors.New("no stock") },
		"ended the inbox's": func(tx pgx.Tx) error { return tx.Rollback(ctx) },
		"return that error": func(tx pgx.Tx) error { _, _ = tx.Exec(ctx, "SELECT 1/0"); return nil },
		"panicked":          func(pgx.Tx) error { panic("in the handler") },
	} {
		err := errors.New("panicked")
		func() {
			defer func() { _ = recover() }()
			err = in.Do(ctx, record(1), func(tx pgx.Tx) error { return errors.Join(effect(ctx, tx, record(1)), fail(tx)) })
		}()
		if err == nil || !strings.Contains(err.Error(), text) || errors.Is(err, worker.ErrUnavailable) {
			r.Errorf("got %v, want an ordinary failure that says %q", err, text)
		}
	}
	r.expect(in, record(1), nil)
	r.expectEffects(1)
}

func scopesIDs(r *rig) {
	elsewhere := record(1)
	elsewhere.Topic = "refunds"
	r.expect(r.open(billing), record(1), nil)
	r.expect(r.open(billing), elsewhere, nil)
	r.expect(r.open(inbox.Config{Group: "shipping"}), record(1), nil)
	r.expect(r.open(billing), record(1), dedup.ErrDuplicate)
	r.expectEffects(3)
}

func outlastsCrash(r *rig) {
	in := r.open(billing)
	r.expect(in, record(1), nil)
	err := in.Do(r.Context(), record(2), func(tx pgx.Tx) error {
		defer r.postgres.Crash()
		return effect(r.Context(), tx, record(2))
	})
	if !errors.Is(err, worker.ErrUnavailable) {
		r.Errorf("a commit to a dead server gives %v", err)
	}
	r.expect(in, record(2), worker.ErrUnavailable)
	r.postgres.Revive()
	r.db.Reset()
	r.expect(in, record(1), dedup.ErrDuplicate)
	r.expect(in, record(2), nil)
	r.expectEffects(2)
}

func timeoutIsOrdinary(r *rig) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	err := r.open(billing).Do(ctx, record(1), func(tx pgx.Tx) error {
		time.AfterFunc(10*time.Millisecond, cancel)
		_, err := tx.Exec(ctx, "SELECT pg_sleep(600)")
		return err
	})
	if !errors.Is(err, context.Canceled) || errors.Is(err, worker.ErrUnavailable) {
		r.Errorf("got %v", err)
	}
}

func prunes(r *rig) {
	in := r.open(inbox.Config{Group: "billing", Retention: time.Hour})
	r.db.Run("INSERT INTO keyrail_inbox SELECT gen_random_uuid(), now() FROM generate_series(1, 2000)")
	for offset := range int64(300) {
		r.expect(in, record(offset), nil)
	}
	all, fresh := r.db.Int("SELECT count(*) FROM keyrail_inbox"),
		r.db.Int("SELECT count(*) FROM keyrail_inbox WHERE expires_at - now() BETWEEN '30 minutes' AND '1 hour'")
	if all != 300 || fresh != 300 {
		r.Errorf("%d ids are left, %d of them fresh; want 300", all, fresh)
	}
}

func checksTable(r *rig) {
	r.db.Run(strings.Replace(schemaV1, "version 1", "version 2", 1))
	for table, text := range map[string]string{
		"":                      "upgrade keyrail",
		"effects":               "choose another name",
		"nowhere.inbox":         "cannot be created",
		"a.b.c":                 "SCHEMA.TABLE",
		strings.Repeat("x", 64): "1 to 63 bytes",
	} {
		if _, err := r.tryOpen(inbox.Config{Group: "billing", Table: table}); err == nil || !strings.Contains(err.Error(), text) {
			r.Errorf("table %q gives %v, want %q", table, err, text)
		}
	}
}

func opensAtOnce(r *rig) {
	for _, table := range []string{"cold", "warm"} {
		var workers sync.WaitGroup
		for range 8 {
			workers.Go(func() {
				if _, err := r.tryOpen(inbox.Config{Group: "billing", Table: table}); err != nil {
					r.Error(err)
				}
			})
		}
		workers.Wait()
	}
}

func quotesTableName(r *rig) {
	cfg := inbox.Config{Group: "o'brien", Table: `X"; DROP TABLE effects; --'%s$1`}
	r.expect(r.open(cfg), record(1), nil)
	r.expect(r.open(cfg), record(1), dedup.ErrDuplicate)
	r.expectEffects(1)
}
