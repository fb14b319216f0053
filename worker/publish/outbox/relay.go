package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/handlers/pgschema"
	"github.com/keyrail/keyrail/worker/publish"
)

const (
	// A round takes at most this many rows, and stops at the row that brings it
	// to this many bytes.
	roundRows  = 2000
	roundBytes = 8 << 20

	// stopGrace is how long a round may go on once the relay is told to stop.
	stopGrace = 5 * time.Second
	// databaseSlack is the time that a round has beyond its wait for Kafka.
	databaseSlack = 15 * time.Second

	firstPause           = 250 * time.Millisecond
	longestDatabasePause = 5 * time.Second
	longestTopicPause    = 30 * time.Second
)

// RelayConfig describes a relay. Publisher.Brokers is required.
type RelayConfig struct {
	// Publisher says how records are sent. The relay sets the buffer's size, and
	// takes MaxRecordBytes from the outbox's [Config].
	Publisher publish.Config
	// PollInterval is the pause when the table has run dry; 100ms by default.
	PollInterval time.Duration
}

// Relay sends the outbox's rows to Kafka, oldest first, and deletes each once
// the broker has confirmed it. When ctx ends it finishes the round that it is
// in, and returns how many rows it sent and deleted.
//
// Any number of relays may serve one table: they take turns. After a crash or a
// lost reply a record can be in its topic twice; the first copies of a key's
// records are always in order. A row that Kafka refuses is logged and tried
// again for ever, and holds back later rows of its own topic only.
//
// An error means that the relay could not start. After that it outlasts any fault.
func (o *Outbox) Relay(ctx context.Context, cfg RelayConfig) (sent int64, err error) {
	r, err := o.newRelay(cfg)
	if err != nil {
		return 0, err
	}
	defer func() { r.publisher.Abort() }()
	if err := r.publisher.Ping(ctx); err != nil && ctx.Err() == nil {
		return 0, err
	}
	r.log.Info("relaying the outbox")

	// A span around Relay must not take the place of each row's trace context.
	work, abandon := context.WithCancel(trace.ContextWithSpanContext(context.WithoutCancel(ctx), trace.SpanContext{}))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abandon) })()

	var trouble time.Duration // the pause after the last round, if that failed
	for ctx.Err() == nil {
		pause := r.cfg.PollInterval
		switch more, err := r.round(work); {
		case err != nil:
			trouble = longer(trouble, longestDatabasePause)
			pause = trouble
			r.log.Warn("could not relay the outbox; its rows are kept", "error", err, "retry_in", pause)
		case trouble > 0:
			r.log.Info("the outbox can be read again")
			trouble = 0
			continue
		case more:
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return r.sent, nil
}

func longer(pause, longest time.Duration) time.Duration {
	return min(max(2*pause, firstPause), longest)
}

type relay struct {
	*Outbox
	cfg       RelayConfig
	log       *slog.Logger
	publisher *publish.Publisher
	maxRows   int
	timeout   time.Duration // of a round

	sent int64
	held map[string]hold // by topic
}

// A hold keeps a topic whose row failed out of the rounds for a time.
type hold struct {
	pause time.Duration
	until time.Time
}

func (o *Outbox) newRelay(cfg RelayConfig) (*relay, error) {
	if cfg.PollInterval < 0 {
		return nil, fmt.Errorf("RelayConfig.PollInterval is %v: use a positive time, or 0 for the default", cfg.PollInterval)
	}
	cfg.PollInterval = cmp.Or(cfg.PollInterval, 100*time.Millisecond)
	p := &cfg.Publisher
	p.MaxRecordBytes, p.MaxBufferedBytes, p.Timeout = o.cfg.MaxRecordBytes, math.MaxInt, cmp.Or(p.Timeout, publish.DefaultTimeout)
	// When a record fails, franz-go fails all that are buffered behind it in its
	// partition. Buffering a whole round before any of it leaves makes that all
	// of its key's later records, so that none overtakes it.
	p.ClientOptions = append(slices.Clone(p.ClientOptions), kgo.ManualFlushing())
	publisher, err := publish.New(*p)
	if err != nil {
		return nil, fmt.Errorf("RelayConfig.Publisher: %w", err)
	}
	r := &relay{
		Outbox: o, cfg: cfg, log: o.cfg.Logger.With("table", o.table), publisher: publisher,
		maxRows: roundRows, timeout: p.Timeout + databaseSlack, held: make(map[string]hold),
	}
	if p.RateLimit > 0 {
		r.maxRows = int(min(math.Ceil(p.RateLimit/4), roundRows))
	}
	return r, nil
}

// round sends the oldest rows and deletes those that were confirmed, and reports
// whether more may be waiting. It keeps no position in the table, so a row whose
// transaction commits late is simply found by a later round.
func (r *relay) round(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	// The timeout takes the turn away from a relay that is frozen or cut off. The
	// statistics of a table that is mostly empty would favour scanning a backlog.
	tx, err := r.db.BeginTx(ctx, pgx.TxOptions{BeginQuery: fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED;
		SET LOCAL idle_in_transaction_session_timeout = %d; SET LOCAL enable_seqscan = off`, r.timeout.Milliseconds())})
	if err != nil {
		return false, err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // a failure closes the connection, which also rolls back

	var turn bool
	err = tx.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1, $2::text::regclass::oid::int)", pgschema.LockClass, r.table).Scan(&turn)
	if err != nil || !turn {
		return false, err
	}
	rows, more, err := r.read(ctx, tx)
	if err != nil || len(rows) == 0 {
		return false, err
	}
	confirmed, err := r.send(ctx, rows)
	if err != nil {
		return false, err
	}
	if _, err = tx.Exec(ctx, "DELETE FROM "+r.table+" WHERE seq = ANY ($1)", confirmed); err == nil {
		err = tx.Commit(ctx)
	}
	if err != nil {
		return false, fmt.Errorf("delete %d rows that were sent, and will be again: %w", len(confirmed), err)
	}
	r.sent += int64(len(confirmed))
	return more, nil
}

func (r *relay) read(ctx context.Context, tx pgx.Tx) (rows []row, more bool, err error) {
	held := []string{}
	for topic, h := range r.held {
		if time.Now().Before(h.until) {
			held = append(held, topic)
		}
	}
	result, _ := tx.Query(ctx, fmt.Sprintf(`
		SELECT seq, id, topic, key, value, header_keys, header_values, total FROM (
			SELECT *, sum(size) OVER (ORDER BY seq) AS total FROM (
				SELECT *, coalesce(length(key), 0) + coalesce(length(value), 0) + pg_column_size(header_values) AS size
				FROM %s WHERE topic <> ALL ($1) ORDER BY seq LIMIT %d
			) oldest
		) summed WHERE total - size < %d ORDER BY seq`, r.table, r.maxRows, roundBytes), held)
	var total int64
	rows, err = pgx.CollectRows(result, func(from pgx.CollectableRow) (next row, err error) {
		err = from.Scan(&next.seq, &next.id, &next.topic, &next.key, &next.value, &next.headerKeys, &next.headerValues, &total)
		return next, err
	})
	return rows, len(rows) == r.maxRows || total >= roundBytes, err
}

var errBehindFailure = errors.New("an earlier row of the topic failed")

// send returns the seq of each row that the broker confirmed, and holds the
// topics of the others.
func (r *relay) send(ctx context.Context, rows []row) (confirmed []int64, err error) {
	errs := make([]error, len(rows))
	invalid := make(map[string]bool)
	for i := range rows {
		if invalid[rows[i].topic] {
			errs[i] = errBehindFailure
		} else if err := r.publisher.SendAsync(ctx, rows[i].record(), func(err error) { errs[i] = err }); err != nil {
			errs[i], invalid[rows[i].topic] = err, true
		}
	}
	if err := r.publisher.Flush(ctx); err != nil {
		return nil, errors.Join(err, r.renewPublisher())
	}

	failed := make(map[string]bool)
	for i, row := range rows {
		switch {
		case errs[i] == nil:
			confirmed = append(confirmed, row.seq)
		case !failed[row.topic]:
			failed[row.topic] = true
			pause := longer(r.held[row.topic].pause, longestTopicPause)
			r.held[row.topic] = hold{pause, time.Now().Add(pause)}
			r.log.Error("could not send a row, so its topic waits; cure the cause, or correct or delete the row",
				"topic", row.topic, "seq", row.seq, "error", errs[i], "retry_in", pause)
		}
	}
	for _, row := range rows {
		if _, held := r.held[row.topic]; held && !failed[row.topic] {
			delete(r.held, row.topic)
			r.log.Info("the topic's rows are being sent again", "topic", row.topic)
		}
	}
	if slices.ContainsFunc(errs, func(err error) bool { return errors.Is(err, kerr.UnknownTopicID) }) {
		return confirmed, r.renewPublisher()
	}
	return confirmed, nil
}

// renewPublisher drops what is still buffered, whose rows are kept, and what is
// known of a topic that was deleted.
func (r *relay) renewPublisher() error {
	next, err := publish.New(r.cfg.Publisher)
	if err != nil {
		return err
	}
	r.publisher.Abort()
	r.publisher = next
	return nil
}
