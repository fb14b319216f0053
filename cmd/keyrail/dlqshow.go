package main

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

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
		line.Headers = append(line.Headers, headerJSON{show.NewKeyJSON(append([]byte{}, h.Key...)), reveal(h.Value)})
	}
	return show.JSON(w, line)
}

func showLetter(w io.Writer, l admin.Letter, payload bool) error {
	reveal := func(value []byte) string {
		if payload || value == nil {
			return show.Bytes(value)
		}
		return fmt.Sprintf("(%d bytes, which --payload shows)", len(value))
	}
	o, f := l.Origin, l.Failure
	t := show.Table{
		{"record", fmt.Sprintf("%s/%d/%d, stamped %s", o.Topic, o.Partition, o.Offset, show.Time(time.UnixMilli(o.Timestamp)))},
		{"key", show.Bytes(l.Record.Key)},
		{"letter", fmt.Sprintf("%s/%d/%d, %s", l.Record.Topic, l.Record.Partition, l.Record.Offset, letterStates[l.Resolved])},
		{"first failed", show.Time(f.First)},
		{"died", show.Time(l.Record.Timestamp)},
		{"attempts", strconv.Itoa(f.Attempts)},
		{"replays", strconv.Itoa(f.Replays)},
		{"cause", string(f.Cause)},
		{"error", f.Error},
	}
	for _, h := range l.Headers() {
		t.Add("header", show.Bytes(append([]byte{}, h.Key...))+": "+reveal(h.Value))
	}
	t.Add("value", reveal(l.Record.Value))
	t.Add()
	return t.Print(w)
}
