package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/jsonl"
	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

type exportOptions struct {
	connection
	scope     scan.Range
	positions bool
}

func newExportCommand() *cobra.Command {
	o := exportOptions{scope: scan.Range{To: scan.Bound{Offset: math.MaxInt64}}}
	cmd := &cobra.Command{
		Use:   "export --brokers HOST:PORT --topic T",
		Short: "Write a range of a topic as JSON Lines",
		Long: `Export writes a topic's committed records to standard output, one partition
after another, and stops at the end that the topic had when it began. It joins
no group and commits nothing. 'keyrail produce' sends its lines back with the
same key, value and headers, byte for byte.`,
		Example: "  keyrail export --brokers localhost:9092 --topic orders --from 2030-01-31T09:00:00Z > orders.jsonl",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.check(); err != nil {
				return err
			}
			return failed(o.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	o.addFlags(cmd)
	f.StringVarP(&o.scope.Topic, "topic", "t", "", "`name` of the topic")
	addPartitionFlag(f, &o.scope.Partitions, "all", "`numbers` of the partitions, separated by commas")
	f.Func("from", "first `offset`, or an RFC 3339 time (default the start)", setBound(&o.scope.From))
	f.Func("to", "`offset` or RFC 3339 time to stop before (default the end)", setBound(&o.scope.To))
	f.BoolVar(&o.positions, "positions", false, "add each record's topic, partition, offset and timestamp")
	return cmd
}

func (o *exportOptions) check() error {
	if _, err := o.options(); err != nil {
		return err
	}
	switch from, to := o.scope.From, o.scope.To; {
	case o.scope.Topic == "":
		return errors.New("missing --topic NAME")
	case from.Time.IsZero() == to.Time.IsZero() && (from.Offset > to.Offset || from.Time.After(to.Time)):
		return errors.New("--from is after --to: swap them")
	}
	return retrytopics.CheckName(o.scope.Topic)
}

func (o *exportOptions) run(ctx context.Context, stdout, stderr io.Writer) error {
	client, err := o.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	spans, err := scan.Resolve(ctx, client, o.scope)
	if err != nil {
		return err
	}
	written, err := o.write(ctx, client, spans, stdout, stderr)
	if err != nil {
		if ctx.Err() != nil {
			err = errInterrupted
		}
		return fmt.Errorf("the export is incomplete after %s: %w", show.Count(written, "record"), err)
	}
	fmt.Fprintf(stderr, "exported %s from %s\n", show.Count(written, "record"), o.scope.Topic)
	return nil
}

func (o *exportOptions) write(ctx context.Context, client *kgo.Client, spans []scan.Span, stdout, stderr io.Writer) (int64, error) {
	var written atomic.Int64
	var most int64
	for _, span := range spans {
		most += span.End - span.Start
	}
	defer show.Progress(stderr, func() string {
		return fmt.Sprintf("exported %d of at most %s", written.Load(), show.Count(most, "record"))
	})()

	out := bufio.NewWriterSize(stdout, 64<<10)
	lines := jsonl.NewWriter(out, o.positions)
	err := scan.Read(ctx, client, spans, func(r *kgo.Record) error {
		written.Add(1)
		return lines.Write(r)
	})
	// After a failure too, so that the output ends with a whole line.
	if flushErr := out.Flush(); err == nil {
		err = flushErr
	}
	return written.Load(), err
}
