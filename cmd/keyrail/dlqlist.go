package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

// tableRows is how many rows of a list are held to be aligned together.
const tableRows = 10_000

var letterStates = map[retrytopics.Command]string{"": "unresolved", retrytopics.Replay: "replayed", retrytopics.Skip: "skipped"}

type letterJSON struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	keyJSON
	Timestamp    int64             `json:"timestamp"`
	State        string            `json:"state"`
	Died         time.Time         `json:"died"`
	FirstFailure time.Time         `json:"first_failure"`
	Attempts     int               `json:"attempts"`
	Replays      int               `json:"replays"`
	Cause        retrytopics.Cause `json:"cause"`
	Error        string            `json:"error"`
	DLQOffset    int64             `json:"dlq_offset"`
	ValueBytes   int               `json:"value_bytes"`
	*valueJSON
	Headers []headerJSON `json:"headers,omitempty"`
}

type valueJSON struct {
	Value       textJSON   `json:"value,omitzero"`
	ValueBase64 binaryJSON `json:"value_base64,omitzero"`
}

type headerJSON struct {
	keyJSON
	*valueJSON
}

func newLetterJSON(l admin.Letter) letterJSON {
	f := l.Failure
	return letterJSON{
		Partition: l.Origin.Partition, Offset: l.Origin.Offset, keyJSON: newKeyJSON(l.Record.Key), Timestamp: l.Origin.Timestamp,
		State: letterStates[l.Resolved], Died: l.Record.Timestamp.UTC(), FirstFailure: f.First, Attempts: f.Attempts, Replays: f.Replays,
		Cause: f.Cause, Error: f.Error, DLQOffset: l.Record.Offset, ValueBytes: len(l.Record.Value),
	}
}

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
		var rows table
		_, err := o.each(cmd, route, func(l admin.Letter) (err error) {
			if o.json {
				return printJSON(out, newLetterJSON(l))
			}
			if len(rows) == 0 {
				rows.add("PARTITION", "OFFSET", "KEY", "DIED", "ATTEMPTS", "REPLAYS", "STATE", "ERROR")
			}
			rows.add(fmt.Sprint(l.Origin.Partition), fmt.Sprint(l.Origin.Offset), keyCell(l.Record.Key), stamp(l.Record.Timestamp),
				strconv.Itoa(l.Failure.Attempts), strconv.Itoa(l.Failure.Replays), letterStates[l.Resolved], clip(l.Failure.Error, 120))
			if len(rows) > tableRows {
				err, rows = rows.print(out), rows[:0]
			}
			return err
		})
		return cmp.Or(err, rows.print(out), out.Flush())
	})
}

func keyCell(key []byte) string {
	const most = 48
	if len(key) > most {
		return showBytes(key[:most]) + "..."
	}
	return showBytes(key)
}

func newShowCommand() *cobra.Command {
	var o readOptions
	var payload bool
	o.filter.limit = 10
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Print all that is known of some dead letters",
		Long: `Show prints dead letters in full, 10 at most unless --limit says otherwise. Their
values and the values of their headers appear only with --payload.`,
		Example: "  keyrail dlq show -b localhost:9092 -g billing -t orders --partition 3 --offset 1042 --payload",
	}
	cmd.Flags().BoolVar(&payload, "payload", false, "print the value, and the values of the headers")
	return o.command(cmd, func(cmd *cobra.Command, route admin.Route) error {
		_, err := o.each(cmd, route, func(l admin.Letter) error {
			if o.json {
				return showLetterJSON(cmd.OutOrStdout(), l, payload)
			}
			return showLetter(cmd.OutOrStdout(), l, payload)
		})
		return err
	})
}

func showLetterJSON(w io.Writer, l admin.Letter, payload bool) error {
	reveal := func(value []byte) *valueJSON {
		if !payload {
			return nil
		}
		return &valueJSON{value, value}
	}
	line := newLetterJSON(l)
	line.valueJSON = reveal(l.Record.Value)
	for _, h := range l.Headers() {
		line.Headers = append(line.Headers, headerJSON{newKeyJSON(append([]byte{}, h.Key...)), reveal(h.Value)})
	}
	return printJSON(w, line)
}

func showLetter(w io.Writer, l admin.Letter, payload bool) error {
	reveal := func(value []byte) string {
		if payload || value == nil {
			return showBytes(value)
		}
		return fmt.Sprintf("(%d bytes, which --payload shows)", len(value))
	}
	o, f := l.Origin, l.Failure
	t := table{
		{"record", fmt.Sprintf("%s/%d/%d, stamped %s", o.Topic, o.Partition, o.Offset, stamp(time.UnixMilli(o.Timestamp)))},
		{"key", showBytes(l.Record.Key)},
		{"letter", fmt.Sprintf("%s/%d/%d, %s", l.Record.Topic, l.Record.Partition, l.Record.Offset, letterStates[l.Resolved])},
		{"first failed", stamp(f.First)},
		{"died", stamp(l.Record.Timestamp)},
		{"attempts", strconv.Itoa(f.Attempts)},
		{"replays", strconv.Itoa(f.Replays)},
		{"cause", string(f.Cause)},
		{"error", f.Error},
	}
	for _, h := range l.Headers() {
		t.add("header", showBytes(append([]byte{}, h.Key...))+": "+reveal(h.Value))
	}
	t.add("value", reveal(l.Record.Value))
	t.add()
	return t.print(w)
}
