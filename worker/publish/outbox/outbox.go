// Package outbox sends a record to Kafka if and only if a Postgres transaction
// commits. [Outbox.Add] writes the record to a table in that transaction, and
// [Outbox.Relay] moves it to Kafka at least once, always with the same id.
package outbox

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/keyrail/keyrail/handlers/pgschema"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/publish"
)

// Config describes an outbox. The zero value of a field is its default.
type Config struct {
	// Table is "table" or "schema.table"; [DefaultTable] by default.
	Table string
	// MaxRecordBytes is the largest record that can be added or relayed;
	// [publish.DefaultMaxRecordBytes] by default.
	MaxRecordBytes int
	// Logger is [slog.Default] by default.
	Logger *slog.Logger
}

// An Outbox is safe for concurrent use.
type Outbox struct {
	cfg    Config
	db     *pgxpool.Pool
	table  string // quoted
	insert string
}

// Open checks the outbox's table, and creates it if it is missing.
func Open(ctx context.Context, db *pgxpool.Pool, cfg Config) (*Outbox, error) {
	cfg.MaxRecordBytes = cmp.Or(cfg.MaxRecordBytes, publish.DefaultMaxRecordBytes)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.MaxRecordBytes < 0 {
		return nil, fmt.Errorf("Config.MaxRecordBytes is %d: use a positive number, or 0 for the default", cfg.MaxRecordBytes)
	}
	table, err := describe(cfg.Table)
	if err != nil {
		return nil, fmt.Errorf("Config.Table: %w", err)
	}
	if err := table.Ensure(ctx, db, cfg.Logger); err != nil {
		return nil, err
	}
	return &Outbox{cfg: cfg, db: db, table: table.Name,
		insert: "INSERT INTO " + table.Name + " (id, topic, key, value, header_keys, header_values) VALUES ($1, $2, $3, $4, $5, $6)",
	}, nil
}

// Add writes the records to the outbox in tx, in one round trip. Their ids, due
// times and trace context are fixed now; a Verbatim record gets them too.
//
// A key's records are sent in the order in which they were added, provided that
// their transactions do not overlap from Add to commit. To be sure of that, lock
// or update the row that the key stands for before calling Add.
func (o *Outbox) Add(ctx context.Context, tx pgx.Tx, records ...publish.Record) error {
	var batch pgx.Batch
	if err := o.Queue(ctx, &batch, records...); err != nil {
		return err
	}
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("add to the outbox %s: %w", o.table, err)
	}
	return nil
}

// Queue is [Outbox.Add] for a batch of the caller's own statements, with which
// the records then share a round trip and a transaction. After an error, batch
// is unchanged.
func (o *Outbox) Queue(ctx context.Context, batch *pgx.Batch, records ...publish.Record) error {
	rows := make([]row, len(records))
	for i, r := range records {
		var err error
		if rows[i], err = o.newRow(ctx, r); err != nil {
			return fmt.Errorf("add records[%d] to the outbox: %w", i, err)
		}
	}
	for _, r := range rows {
		batch.Queue(o.insert, r.id, r.topic, r.key, r.value, r.headerKeys, r.headerValues)
	}
	return nil
}

// A row is a record as the table holds it. The id is not among its headers.
type row struct {
	seq          int64
	id, topic    string
	key, value   []byte
	headerKeys   []string
	headerValues [][]byte
}

// newRow refuses what the relay could not send, while the caller can still act.
func (o *Outbox) newRow(ctx context.Context, r publish.Record) (row, error) {
	r.Verbatim = false
	r, err := r.Prepare(ctx)
	if err != nil {
		return row{}, err
	}
	if !pgschema.IsText(r.ID) {
		return row{}, fmt.Errorf("Record.ID is %q: use UTF-8 text without NUL", r.ID)
	}
	out := row{id: r.ID, topic: r.Topic, key: r.Key, value: r.Value, headerKeys: []string{}, headerValues: [][]byte{}}
	for _, h := range r.Headers {
		if !pgschema.IsText(h.Key) {
			return row{}, fmt.Errorf("a header's key is %q: use UTF-8 text without NUL", h.Key)
		}
		if h.Key != retrytopics.ID {
			out.headerKeys, out.headerValues = append(out.headerKeys, h.Key), append(out.headerValues, h.Value)
		}
	}
	return out, r.CheckSize(o.cfg.MaxRecordBytes)
}

func (r *row) record() publish.Record {
	headers := make([]publish.Header, len(r.headerKeys))
	for i, key := range r.headerKeys {
		headers[i] = publish.Header{Key: key, Value: r.headerValues[i]}
	}
	return publish.Record{Topic: r.topic, Key: r.key, Value: r.value, Headers: headers, ID: r.id}
}
