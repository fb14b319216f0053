package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/settings"
)

// noArgs is [cobra.NoArgs] with a message for the likely cause.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	shown := fmt.Sprintf(" %q", settings.HideURL(args[0]))
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if settings.IsSecret(f) {
			shown = "" // it may be the rest of the secret
		}
	})
	return fmt.Errorf("unexpected argument%s: give each value a flag, and quote a value that has spaces", shown)
}

// hideFlagSecret takes a secret out of pflag's error, which quotes a bad value.
func hideFlagSecret(_ *cobra.Command, err error) error {
	bad, ok := errors.AsType[*pflag.InvalidValueError](err)
	if ok && (settings.IsSecret(bad.GetFlag()) || settings.HideURL(bad.GetValue()) != bad.GetValue()) {
		return fmt.Errorf("--%s is not valid: %w", bad.GetFlag().Name, bad.Unwrap())
	}
	return err
}
