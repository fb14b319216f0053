package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

func newDLQCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "Look into a route's dead letters, and replay or skip them",
		Long: `A dead letter is a record that failed for good. It is unresolved until it is
replayed or skipped, and stays in the dead-letter topic even then.

Start with 'keyrail dlq summary'. All the commands take the same filters.`,
	}
	return groupOf(cmd, newSummaryCommand(), newListCommand(), newShowCommand(), newLetterExportCommand(), newReplayCommand(), newSkipCommand())
}

// dlqOptions are the flags that all the dead-letter commands have.
type dlqOptions struct {
	target
	filter letterFilter
}

// command completes cmd, so that it calls run once the flags have been checked.
func (o *dlqOptions) command(cmd *cobra.Command, run func(*cobra.Command, admin.Route) error) *cobra.Command {
	cmd.Use += " --brokers HOST:PORT --group G --topic T"
	cmd.Args = noArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := o.filter.check(); err != nil {
			return err
		}
		return o.onRoute(func(route admin.Route) error { return run(cmd, route) })
	}
	o.filter.addFlags(cmd)
	o.addFlags(cmd) // last, so that help does not start with the many flags for connecting
	return cmd
}

// readOptions are the flags of the commands that only read letters.
type readOptions struct {
	dlqOptions
	all bool
}

func (o *readOptions) command(cmd *cobra.Command, run func(*cobra.Command, admin.Route) error) *cobra.Command {
	cmd.Flags().BoolVar(&o.all, "all", false, "take letters that have been replayed or skipped too")
	return o.dlqOptions.command(cmd, func(cmd *cobra.Command, route admin.Route) error { return failed(run(cmd, route)) })
}

var errLimitReached = errors.New("the limit is reached")

// each passes visit the letters that the flags select, and returns how many.
func (o *readOptions) each(cmd *cobra.Command, route admin.Route, visit func(admin.Letter) error) (visited int, err error) {
	ctx, stop := showReading(cmd.Context(), cmd.ErrOrStderr())
	err = route.Letters(ctx, o.filter.partitions, func(l admin.Letter) error {
		switch {
		case l.Resolved != "" && !o.all || !o.filter.matches(l):
			return nil
		case o.filter.limit > 0 && visited == o.filter.limit:
			return errLimitReached
		}
		visited++
		return visit(l)
	})
	stop()
	switch {
	case errors.Is(err, errLimitReached):
		fmt.Fprintf(cmd.ErrOrStderr(), "More letters match than --limit %d lets through.\n", visited)
		return visited, nil
	case err != nil && ctx.Err() != nil:
		return visited, errInterrupted
	case err == nil && visited == 0:
		fmt.Fprintln(cmd.ErrOrStderr(), o.filter.describeNone(o.all))
	}
	return visited, err
}

func countLetters(n int) string { return show.Count(n, "letter") }
