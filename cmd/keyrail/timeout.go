package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
)

// addTimeoutFlag adds the --timeout of a command that waits for the workers.
func addTimeoutFlag(cmd *cobra.Command, timeout *time.Duration, preset time.Duration, usage string) {
	*timeout = preset
	cmd.Flags().Func("timeout", usage, func(text string) (err error) {
		if *timeout, err = time.ParseDuration(text); err != nil || *timeout <= 0 {
			return errors.New("use a time above zero with its unit, such as 90s or 10m")
		}
		return nil
	})
	cmd.Flags().Lookup("timeout").DefValue = show.Span(preset)
}

// whyEnded words the error of a wait that ctx bounded, and reports whether ctx ended it.
func whyEnded(ctx context.Context, err error, timeout time.Duration) (why string, ended bool) {
	switch {
	case !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) || ctx.Err() == nil:
		return "", false
	case errors.Is(ctx.Err(), context.Canceled):
		return "interrupted", true
	}
	return "timed out after " + timeout.String(), true
}
