package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/publish/outbox"
)

const (
	databaseVariable = "KEYRAIL_DATABASE"
	databaseTimeout  = 10 * time.Second
)

type outboxOptions struct {
	publisher   publishOptions
	database    string
	table       string
	poll        time.Duration
	printSchema bool
	log         logOptions
}

func newOutboxCommand() *cobra.Command {
	var o outboxOptions
	cmd := &cobra.Command{
		Use:   "outbox --brokers HOST:PORT --database URL",
		Short: "Relay a Postgres outbox table to Kafka",
		Long: `Outbox sends the rows of a Postgres table to Kafka, oldest first, and deletes
each once the broker has confirmed it. It creates the table if it is missing.
Any number of relays may serve one table. Add a row in your own transaction:

  INSERT INTO keyrail_outbox (topic, key, value) VALUES ('orders', 'order-1', 'text');`,
		Example: "  " + databaseVariable + "=postgres://app@localhost/shop keyrail outbox --brokers localhost:9092",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				// It is not shown, because it may be part of a connection string.
				return errors.New("unexpected argument: give the database with --database, and quote a value that has spaces")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&o.database, "database", "", "Postgres `URL` or key=value string (default $"+databaseVariable+")")
	f.StringVar(&o.table, "table", outbox.DefaultTable, "`name` of the table, or SCHEMA.TABLE")
	o.publisher.addFlags(cmd)
	f.StringVar(&o.publisher.TopicPrefix, "topic-prefix", "", "`text` to put before each row's topic")
	f.DurationVar(&o.poll, "poll-interval", 100*time.Millisecond, "pause when the table has run dry")
	f.BoolVar(&o.printSchema, "print-schema", false, "print the SQL that creates the table, and exit")
	o.log.addFlags(cmd)
	return cmd
}

func (o *outboxOptions) run(ctx context.Context, stdout, stderr io.Writer) error {
	schema, err := outbox.Schema(o.table)
	if err != nil {
		return fmt.Errorf("--table: %w", err)
	}
	if o.printSchema {
		_, err := io.WriteString(stdout, schema)
		return failed(err)
	}
	if err := o.check(); err != nil {
		return err
	}
	cfg, err := parseDatabase(cmp.Or(o.database, os.Getenv(databaseVariable)))
	if err != nil {
		return err
	}
	db, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return failed(err)
	}
	defer db.Close()

	log := o.log.logger(stderr)
	defer o.publisher.trace(log)()
	box, err := outbox.Open(ctx, db, outbox.Config{Table: o.table, MaxRecordBytes: o.publisher.MaxRecordBytes, Logger: log})
	if err == nil {
		err = o.publisher.probe(ctx)
	}
	var sent int64
	if err == nil {
		sent, err = box.Relay(ctx, outbox.RelayConfig{Publisher: o.publisher.Config, PollInterval: o.poll})
	}
	if err != nil && ctx.Err() == nil {
		return failed(err)
	}
	fmt.Fprintf(stdout, "keyrail stopped: sent %s\n", show.Count(sent, "record"))
	return nil
}

func (o *outboxOptions) check() error {
	switch {
	case o.poll <= 0:
		return fmt.Errorf("--poll-interval is %v: use a positive time, such as 100ms", o.poll)
	case retrytopics.CheckName(o.publisher.TopicPrefix+"t") != nil:
		return fmt.Errorf("--topic-prefix is %q: use letters, digits, '.', '_' and '-'", o.publisher.TopicPrefix)
	}
	return o.publisher.check()
}
