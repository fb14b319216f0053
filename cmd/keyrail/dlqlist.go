package main

import (
	"bufio"
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

// tableRows is how many rows of a list are held to be aligned together.
const tableRows = 10_000

var letterStates = map[retrytopics.Command]string{"": "unresolved", retrytopics.Replay: "replayed", retrytopics.Skip: "skipped"}

func newListCommand() *cobra.Command {
	var o readOptions
	return o.command(&cobra.Command{
		Use:   "list",
		Short: "List dead letters, one to a line",
		Long: `List prints a line for each unresolved dead letter: partition by partition, in
the order in which they died. The offset is that of the original record.`,
		Example: "  keyrail dlq list -b localhost:9092 -g billing -t orders --error 'card declined' --limit 20",
	}, func(cmd *cobra.Command, route admin.Route) error {
		out := bufio.NewWriter(cmd.OutOrStdout())
		var rows show.Table
		_, err := o.each(cmd, route, func(l admin.Letter) (err error) {
			if o.json {
				return show.JSON(out, newLetterJSON(l))
			}
			if len(rows) == 0 {
				rows.Add("PARTITION", "OFFSET", "KEY", "DIED", "ATTEMPTS", "REPLAYS", "STATE", "ERROR")
			}
			rows.Add(fmt.Sprint(l.Origin.Partition), fmt.Sprint(l.Origin.Offset), keyCell(l.Record.Key), show.Time(l.Record.Timestamp),
				strconv.Itoa(l.Failure.Attempts), strconv.Itoa(l.Failure.Replays), letterStates[l.Resolved], show.Clip(l.Failure.Error, 120))
			if len(rows) > tableRows {
				err, rows = rows.Print(out), rows[:0]
			}
			return err
		})
		return cmp.Or(err, rows.Print(out), out.Flush())
	})
}

func keyCell(key []byte) string {
	const most = 48
	if len(key) > most {
		return show.Bytes(key[:most]) + "..."
	}
	return show.Bytes(key)
}
