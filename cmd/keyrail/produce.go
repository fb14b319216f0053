package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/jsonl"
	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/publish"
)

type produceOptions struct {
	publisher publishOptions
	topic     string
	fromLine  int
}

func newProduceCommand() *cobra.Command {
	var o produceOptions
	cmd := &cobra.Command{
		Use:   "produce --brokers HOST:PORT --topic T [FILE]",
		Short: "Send JSON Lines to a topic",
		Long: `Produce sends a record for each line of FILE, or of standard input.

  {"key": "order-1", "value": "text"}
  {"key": "order-2", "value": {"cents": 1200}, "headers": {"source": "shop"}}
  {"key_base64": "AAE=", "value_base64": "/w==", "id": "evt-7", "delay": "15m"}
  {"key": "order-3", "value": null, "deliver_at": "2030-01-31T09:00:00Z"}

It stops at the first bad line, and says which line to go on from.`,
		Example: "  keyrail produce --brokers localhost:9092 --topic orders orders.jsonl",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("%d files: give one, or join them with cat", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.check(); err != nil {
				return err
			}
			in := cmd.InOrStdin()
			if len(args) == 1 && args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return failed(err)
				}
				defer file.Close()
				in = file
			}
			if err := o.publisher.probe(cmd.Context()); err != nil {
				return err
			}
			return failed(o.run(cmd.Context(), in, cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&o.topic, "topic", "t", "", "`name` of the topic, which must exist")
	o.publisher.addFlags(cmd)
	f.IntVar(&o.fromLine, "from-line", 1, "`number` of the first line to send")
	return cmd
}

func (o *produceOptions) check() error {
	switch err := o.publisher.check(); {
	case err != nil:
		return err
	case o.topic == "":
		return errors.New("missing --topic NAME")
	case o.fromLine < 1:
		return fmt.Errorf("--from-line is %d: lines are counted from 1", o.fromLine)
	}
	return retrytopics.CheckName(o.topic)
}

func (o *produceOptions) run(ctx context.Context, in io.Reader, stdout, stderr io.Writer) error {
	defer o.publisher.trace(new(logOptions).logger(stderr))()
	publisher, err := publish.New(o.publisher.Config)
	if err != nil {
		return err
	}
	defer publisher.Abort()

	sending, stop := context.WithCancel(ctx)
	defer stop()
	var tally lineTally
	defer show.Progress(stderr, func() string { return fmt.Sprintf("sent %s so far", tally.records()) })()

	lines := jsonl.NewReader(interruptible(sending, in), o.fromLine, o.publisher.MaxRecordBytes)
	for {
		record, err := lines.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		line := lines.Line()
		if err == nil {
			record.Topic = o.topic
			err = publisher.SendAsync(sending, record, func(err error) {
				if tally.count(line, err); err != nil {
					stop()
				}
			})
		}
		if err != nil {
			if ctx.Err() != nil {
				err = errInterrupted
			}
			tally.count(line, err)
			break
		}
	}
	// Each record times out by itself, so every line gets its answer.
	if err := publisher.Flush(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if err := tally.verdict(); err != nil {
		return err
	}
	fmt.Fprintf(stdout, "sent %s to %s\n", tally.records(), o.topic)
	return nil
}

// interruptible returns a reader of in that fails when ctx ends, even if in is a
// terminal or a pipe with nothing to say.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return r
}

// A lineTally is what became of the lines. It is safe for concurrent use.
type lineTally struct {
	mu       sync.Mutex
	sent     int64
	lastSent int
	firstBad int
	err      error // of firstBad
}

func (t *lineTally) count(line int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err == nil:
		t.sent, t.lastSent = t.sent+1, max(t.lastSent, line)
	case t.err == nil || line < t.firstBad:
		t.firstBad, t.err = line, err
	}
}

func (t *lineTally) records() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return show.Count(t.sent, "record")
}

func (t *lineTally) verdict() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		return nil
	}
	var repeats string
	if t.lastSent > t.firstBad {
		repeats = fmt.Sprintf(", which sends some of the lines up to %d again", t.lastSent)
	}
	return fmt.Errorf("line %d: %w; sent %s; go on with --from-line %[1]d%[4]s", t.firstBad, t.err, show.Count(t.sent, "record"), repeats)
}
