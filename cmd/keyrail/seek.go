package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

type seekOptions struct {
	target
	consent
	partitions []int32
	all, isNew bool
	to         admin.Destination
}

type seekJSON struct {
	Moved bool       `json:"moved"`
	Moves []moveJSON `json:"partitions"`
}

type moveJSON struct {
	Partition int32 `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
	Skips     int64 `json:"skips"`
	Repeats   int64 `json:"repeats"`
}

func newSeekCommand() *cobra.Command {
	var o seekOptions
	cmd := &cobra.Command{
		Use:   "seek --brokers HOST:PORT --group G --topic T --partition P (--to WHERE | --skip OFFSET)",
		Short: "Move a stopped group in its source topic, or pass over one record",
		Long: `Seek sets where a group reads its source topic next, which cures some halts. The
group must have no members. Retries, held records and replays that are pending
are kept, and run first in their keys.

--to current stays at the committed offset, and accepts the loss of whatever is
missing from the side topics. --skip gives up one record, and repeats nothing.`,
		Example: "  keyrail seek --brokers localhost:9092 --group billing --topic orders --partition 3 --skip 1042\n" +
			"  keyrail seek --brokers localhost:9092 --group billing --topic orders --all-partitions --to 2030-01-31T09:00:00Z",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.check(cmd); err != nil {
				return err
			}
			return o.onRoute(func(route admin.Route) error { return o.run(cmd, route) })
		},
	}
	f := cmd.Flags()
	o.target.addFlags(cmd)
	addPartitionFlag(f, &o.partitions, "", "`numbers` of the partitions, separated by commas")
	f.BoolVar(&o.all, "all-partitions", false, "move every partition")
	f.Func("to", "`where` to read next: earliest, latest, current, an offset or an RFC 3339 time", o.setDestination)
	f.Func("skip", "`offset` of one unfinished record to count as finished", func(text string) error {
		offset, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return errors.New("use the offset that the halt names")
		}
		o.to = admin.Destination{Kind: admin.PastRecord, Offset: int64(offset)}
		return nil
	})
	f.BoolVar(&o.isNew, "new", false, "the group has never read this topic: say where it starts")
	o.consent.addFlags(cmd)
	return cmd
}

func (o *seekOptions) setDestination(text string) error {
	kind, named := map[string]admin.DestinationKind{"earliest": admin.ToEarliest, "latest": admin.ToLatest, "current": admin.ToCurrent}[text]
	var bound scan.Bound
	switch {
	case named:
		o.to = admin.Destination{Kind: kind}
	case setBound(&bound)(text) != nil:
		return errors.New("use earliest, latest, current, an offset, or a time with its zone such as 2030-01-31T09:00:00Z")
	case bound.Time.IsZero():
		o.to = admin.Destination{Kind: admin.ToOffset, Offset: bound.Offset}
	default:
		o.to = admin.Destination{Kind: admin.ToTime, Time: bound.Time}
	}
	return nil
}

func (o *seekOptions) check(cmd *cobra.Command) error {
	switch given := cmd.Flags().Changed; {
	case given("to") == given("skip"):
		return errors.New("give either --to WHERE or --skip OFFSET")
	case o.all == (len(o.partitions) > 0):
		return errors.New("give either --partition NUMBER or --all-partitions")
	case len(o.partitions) != 1 && (o.to.Kind == admin.PastRecord || o.to.Kind == admin.ToOffset):
		return errors.New("an offset belongs to one partition: give one --partition")
	}
	return nil
}

func (o *seekOptions) run(cmd *cobra.Command, route admin.Route) error {
	o.to.New = o.isNew
	moves, err := route.PlanSeek(cmd.Context(), o.partitions, o.to)
	if err != nil {
		return failed(err)
	}
	plan := forPeople(cmd, o.json)
	if err := printMoves(plan, moves); err != nil {
		return failed(err)
	}
	agreed, err := o.ask(cmd, "Move "+o.title()+" like this?")
	if err != nil {
		return err
	}
	if agreed {
		if err := route.Seek(cmd.Context(), moves); err != nil {
			return failed(err)
		}
	}
	if o.json {
		result := seekJSON{Moved: agreed}
		for _, m := range moves {
			result.Moves = append(result.Moves, moveJSON{m.Partition, m.From, m.To, m.Skips, m.Repeats})
		}
		return failed(show.JSON(cmd.OutOrStdout(), result))
	}
	if agreed {
		show.Line(cmd.OutOrStdout(), "Moved. The workers can start.")
	}
	return nil
}

func printMoves(w io.Writer, moves []admin.Move) error {
	rows := show.Table{{"PARTITION", "FROM", "TO", "SKIPS", "REPEATS"}}
	for _, m := range moves {
		from := "none"
		if m.From >= 0 {
			from = fmt.Sprint(m.From)
		}
		rows.Add(fmt.Sprint(m.Partition), from, fmt.Sprint(m.To), fmt.Sprint(m.Skips), fmt.Sprint(m.Repeats))
	}
	return rows.Print(w)
}
