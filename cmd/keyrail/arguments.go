package main

import (
	"errors"
	"fmt"
	"strings"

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

// missingFlags names at once all that a route lacks, or returns nil.
func missingFlags(hasBrokers, hasGroup, hasTopic bool) error {
	var missing []string
	if !hasBrokers {
		missing = append(missing, "--brokers HOST:PORT")
	}
	if !hasGroup {
		missing = append(missing, "--group NAME")
	}
	if !hasTopic {
		missing = append(missing, "--topic NAME")
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("missing %s", strings.Join(missing, ", "))
}

// noUnknownCommand is [cobra.NoArgs] for a command that only has subcommands.
func noUnknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return fmt.Errorf("unknown command %q for %q: use %s", args[0], cmd.CommandPath(), strings.Join(names, ", "))
}
