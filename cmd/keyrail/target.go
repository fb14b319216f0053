package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// A target is the flags that name one route of a group, for an operator's command.
type target struct {
	connection
	names retrytopics.Names
	json  bool
}

func (t *target) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&t.names.Group, "group", "g", "", "`name` of the consumer group")
	f.StringVarP(&t.names.Source, "topic", "t", "", "`name` of the source topic")
	f.StringVar(&t.names.Template, "side-topic-template", retrytopics.DefaultTemplate, "`template` by which the workers name side topics")
	f.BoolVar(&t.json, "json", false, "print JSON, for scripts")
	t.connection.addFlags(cmd)
}

// open checks the flags, and returns a client for the caller to close.
func (t *target) open() (*kgo.Client, error) {
	if err := missingFlags(len(t.brokers) > 0, t.names.Group != "", t.names.Source != ""); err != nil {
		return nil, err
	}
	if err := retrytopics.CheckName(t.names.Source); err != nil {
		return nil, fmt.Errorf("--topic: %w", err)
	}
	if err := retrytopics.CheckTemplate(t.names.Template); err != nil {
		return nil, fmt.Errorf("--side-topic-template %w", err)
	}
	return t.client()
}

// onRoute calls do with the route that the flags name.
func (t *target) onRoute(do func(admin.Route) error) error {
	client, err := t.open()
	if err != nil {
		return err
	}
	defer client.Close()
	return do(admin.Route{Client: client, Names: t.names})
}

// suggest returns a command line for the same route, less the flags for connecting.
func (t *target) suggest(command string, flags ...string) string {
	words := []string{"keyrail", command, "--group", show.ShellWord(t.names.Group), "--topic", t.names.Source}
	if t.names.Template != retrytopics.DefaultTemplate {
		words = append(words, "--side-topic-template", show.ShellWord(t.names.Template))
	}
	return strings.Join(append(words, flags...), " ")
}

// title names the route for people.
func (t *target) title() string { return fmt.Sprintf("group %s on %s", t.names.Group, t.names.Source) }

// showReading reports on the scans that are made in the context that it returns.
func showReading(ctx context.Context, stderr io.Writer) (_ context.Context, stop func()) {
	var meter scan.Meter
	return scan.WithMeter(ctx, &meter), show.Progress(stderr, func() string {
		return fmt.Sprintf("read %d of %d offsets so far", meter.Passed.Load(), meter.Asked.Load())
	})
}
