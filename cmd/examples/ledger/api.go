package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/keyrail/keyrail/worker/publish"
	"github.com/keyrail/keyrail/worker/publish/outbox"
)

const (
	maxCents        = 1_000_000_000
	uniqueViolation = "23505"
)

var (
	legalName = regexp.MustCompile(`^[\w.-]+$`)

	errIDTaken = errors.New("another transfer has this id: choose a new one")
)

// A transfer's ID is the client's, so that a request can safely be repeated.
type transfer struct {
	ID    string `json:"id"`
	From  string `json:"from"`
	To    string `json:"to"`
	Cents int64  `json:"cents"`
}

func (t transfer) check() error {
	for _, name := range []string{t.ID, t.From, t.To} {
		if len(name) > 64 || !legalName.MatchString(name) {
			return errors.New("id, from and to each need 1 to 64 letters, digits, '.', '_' and '-'")
		}
	}
	if t.From == t.To || t.Cents < 1 || t.Cents > maxCents {
		return errors.New("a transfer needs two different accounts and 1 to 1000000000 cents")
	}
	return nil
}

type api struct {
	db    *pgxpool.Pool
	box   *outbox.Outbox
	topic string
}

func newAPI(ctx context.Context, db *pgxpool.Pool, topic string) (http.Handler, error) {
	box, err := outbox.Open(ctx, db, outbox.Config{})
	if err != nil {
		return nil, err
	}
	_, err = db.Exec(ctx, `CREATE TABLE IF NOT EXISTS transfers (
		id text PRIMARY KEY, payer text NOT NULL, payee text NOT NULL, cents bigint NOT NULL)`)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /transfers", api{db, box, topic}.post)
	return mux, err
}

func (a api) post(w http.ResponseWriter, req *http.Request) {
	var t transfer
	err := json.NewDecoder(http.MaxBytesReader(w, req.Body, 4096)).Decode(&t)
	if err == nil {
		err = t.check()
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	switch err := a.record(req.Context(), t); {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
	case errors.Is(err, errIDTaken):
		http.Error(w, err.Error(), http.StatusConflict)
	default:
		slog.Warn("could not record a transfer", "error", err)
		http.Error(w, "send it again with the same id", http.StatusServiceUnavailable)
	}
}

// record returns nil if t is recorded, now or by an earlier request.
func (a api) record(ctx context.Context, t transfer) error {
	value, err := json.Marshal(t)
	if err != nil {
		return err
	}
	// A batch is one transaction, and one round trip.
	var batch pgx.Batch
	batch.Queue("INSERT INTO transfers VALUES ($1, $2, $3, $4)", t.ID, t.From, t.To, t.Cents)
	if err := a.box.Queue(ctx, &batch, publish.Record{Topic: a.topic, Key: []byte(t.From), Value: value}); err != nil {
		return err
	}
	err = a.db.SendBatch(ctx, &batch).Close()
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != uniqueViolation {
		return err
	}
	first := transfer{ID: t.ID}
	err = a.db.QueryRow(ctx, "SELECT payer, payee, cents FROM transfers WHERE id = $1", t.ID).Scan(&first.From, &first.To, &first.Cents)
	if err == nil && first != t {
		return errIDTaken
	}
	return err
}
