package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

const clearScreen = "\x1b[H\x1b[2J"

type statusOptions struct {
	target
	watch    bool
	interval time.Duration
	query    admin.KeyQuery
}

func newStatusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status --brokers HOST:PORT --group G --topic T [--key K]",
		Short: "Show a route's members, lag, waiting work and halts",
		Long: `Status shows who owns each partition, how far behind it is, what waits in its
side topics, and why it has stopped if it has. It reads only Kafka, so it works
while no worker runs, and is as old as the workers' last checkpoint.

With --key it tells why that key's records have not been handled, and what helps.`,
		Example: "  keyrail status --brokers localhost:9092 --group billing --topic orders --watch\n" +
			"  keyrail status --brokers localhost:9092 --group billing --topic orders --key order-7",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.check(cmd); err != nil {
				return err
			}
			return o.onRoute(func(route admin.Route) error {
				return failed(o.run(cmd.Context(), route, cmd.OutOrStdout(), cmd.ErrOrStderr()))
			})
		},
	}
	f := cmd.Flags()
	o.addFlags(cmd)
	f.BoolVarP(&o.watch, "watch", "w", false, "show it again and again, until interrupted")
	f.DurationVar(&o.interval, "interval", 2*time.Second, "with --watch, the rest between two looks")
	addKeyFlags(cmd, &o.query.Key, "explain what the records of this `key` wait for")
	addPartitionFlag(f, &o.query.Partitions, "all", "with --key, the `numbers` of the partitions to search")
	f.Int64Var(&o.query.Search, "search", 100_000, "with --key, the most `offsets` of each partition's lag to search")
	return cmd
}

func (o *statusOptions) check(cmd *cobra.Command) error {
	switch given := cmd.Flags().Changed; {
	case o.query.Key == nil && (given("partition") || given("search")):
		return errors.New("--partition and --search narrow the search for a key: add --key")
	case o.query.Search < 0:
		return fmt.Errorf("--search is %d: use 0 or more", o.query.Search)
	case given("interval") && !o.watch:
		return errors.New("--interval needs --watch")
	case o.interval <= 0:
		return fmt.Errorf("--interval is %v: use a time above zero, such as 5s", o.interval)
	}
	return nil
}

func (o *statusOptions) run(ctx context.Context, route admin.Route, stdout, stderr io.Writer) error {
	for first := true; ; first = false {
		// A page is written whole, so that a terminal does not flicker.
		var page bytes.Buffer
		if o.watch && !o.json && show.IsTerminal(stdout, 1) {
			page.WriteString(clearScreen)
		} else if !first && !o.json {
			page.WriteString("\n")
		}
		switch err := o.look(ctx, route, &page, stderr); {
		case ctx.Err() != nil && o.watch:
			return nil
		case ctx.Err() != nil:
			return errInterrupted
		case err != nil && first:
			return err
		case err != nil: // a watch outlasts a broker's restart
			show.Line(stderr, "keyrail: %v", err)
		default:
			if _, err := page.WriteTo(stdout); err != nil || !o.watch {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(o.interval):
		}
	}
}

func (o *statusOptions) look(ctx context.Context, route admin.Route, page, stderr io.Writer) error {
	ctx, stop := showReading(ctx, stderr)
	defer stop()
	if o.query.Key != nil {
		s, err := route.KeyStatus(ctx, o.query)
		if err != nil {
			return err
		}
		report := o.newKeyReport(s)
		if o.json {
			return show.JSON(page, report)
		}
		return report.print(page, o.title())
	}
	s, err := route.Status(ctx)
	if err != nil {
		return err
	}
	if o.json {
		return show.JSON(page, o.newStatusJSON(s))
	}
	return o.printStatus(page, s)
}
