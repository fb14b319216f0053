package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/jsonl"
	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

type letterExportOptions struct {
	readOptions
	output string
	raw    bool
}

func newLetterExportCommand() *cobra.Command {
	var o letterExportOptions
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write dead letters, with their payloads, as JSON Lines",
		Long: `Export writes each unresolved dead letter as the record that it was: key, value
and headers byte for byte, with its place in the source topic. The lines are those
of 'keyrail export', so 'keyrail produce' can send them. It resolves nothing.`,
		Example: "  keyrail dlq export -b localhost:9092 -g billing -t orders --output letters.jsonl",
	}
	cmd.Flags().StringVarP(&o.output, "output", "o", "", "new `file` to write, which only you can read (default standard output)")
	cmd.Flags().BoolVar(&o.raw, "raw", false, "write the letters as they are stored, with the headers that tell the error")
	return o.command(cmd, o.run)
}

func (o *letterExportOptions) run(cmd *cobra.Command, route admin.Route) error {
	if o.output == "" {
		_, err := o.write(cmd, route, cmd.OutOrStdout())
		return err
	}
	file, err := os.OpenFile(o.output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already: name a new file", o.output)
	} else if err != nil {
		return err
	}
	letters, err := o.write(cmd, route, file)
	// It is synced because a skip may come next.
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(fmt.Errorf("nothing was exported: %w", err), os.Remove(o.output))
	}
	if o.json {
		return show.JSON(cmd.OutOrStdout(), struct {
			Letters int    `json:"letters"`
			File    string `json:"file"`
		}{letters, o.output})
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Exported %s to %s.\n", countLetters(letters), show.Text(o.output))
	return err
}

func (o *letterExportOptions) write(cmd *cobra.Command, route admin.Route, w io.Writer) (int, error) {
	out := bufio.NewWriterSize(w, 64<<10)
	lines := jsonl.NewWriter(printableJSON{out}, true)
	letters, err := o.each(cmd, route, func(l admin.Letter) error {
		if o.raw {
			return lines.Write(l.Record)
		}
		original := &kgo.Record{
			Topic: l.Origin.Topic, Partition: l.Origin.Partition, Offset: l.Origin.Offset, Timestamp: time.UnixMilli(l.Origin.Timestamp),
			Key: l.Record.Key, Value: l.Record.Value, Headers: l.Record.Headers[:len(l.Headers())],
		}
		return lines.Write(original)
	})
	return letters, cmp.Or(err, out.Flush())
}

// printableJSON passes each write, which must be one JSON value, through [show.JSON].
type printableJSON struct{ io.Writer }

func (p printableJSON) Write(value []byte) (int, error) {
	return len(value), show.JSON(p.Writer, json.RawMessage(value))
}
