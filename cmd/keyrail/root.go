package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/settings"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// execute runs one command line until it is done or ctx ends, and returns the
// exit status. An error is one line on stderr.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if _, failed := errors.AsType[failure](err); failed {
		fmt.Fprintf(stderr, "keyrail: %s\n", oneLine(err.Error()))
		return exitFailure
	}
	fmt.Fprintf(stderr, "keyrail: %s (see '%s --help')\n", oneLine(err.Error()), cmd.CommandPath())
	return exitUsage
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "keyrail",
		Short: "A Kafka consumer-group worker that keeps key order through retries",
		Long: `keyrail is a Kafka consumer-group worker. A record that fails waits in a retry
topic, the later records of its key wait behind it, and other keys go on.

Start with 'keyrail demo', which needs no broker.`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newRunCommand(), newDemoCommand(), newBenchCommand(), newDevCommand(), newProduceCommand(), newExportCommand(), newOutboxCommand())
	root.AddCommand(newDoctorCommand(), newTopicsCommand())
	root.AddCommand(newConfigCommand())
	root.AddCommand(newStatusCommand(), newPauseCommand(), newResumeCommand(), newRetryNowCommand(), newDrainCommand(), newSeekCommand())
	root.AddCommand(newDLQCommand())
	root.SetFlagErrorFunc(hideFlagSecret)
	splitHelp(root)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	eachCommand(root, addConfiguration)
	eachCommand(root, addCompletion)
	return root
}

func eachCommand(cmd *cobra.Command, do func(*cobra.Command)) {
	do(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, do)
	}
}

// A failure is an error met while doing the work. Any other error, cobra's own
// among them, is a mistake in the command line.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

func addBrokersFlag(cmd *cobra.Command, brokers *[]string) {
	cmd.Flags().VarP(listFlag{brokers, "HOST:PORT", checkHostPort}, "brokers", "b", "brokers to start from, separated by commas")
}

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

// oneLine keeps text from breaking a line or steering a terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
