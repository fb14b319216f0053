package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
)

// A consent is the flags of a command that changes something.
type consent struct {
	dryRun, yes bool
}

func (c *consent) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "show what would be done, and change nothing")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do it without asking")
}

// ask reports whether the command may go on, once it has shown what it would do.
// A dry run gives false and no error. Any answer but yes is an error, ready to
// be returned from the command, so that a script does not take it for success.
func (c *consent) ask(cmd *cobra.Command, question string) (bool, error) {
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	if c.dryRun {
		fmt.Fprintln(stderr, "Dry run: nothing was changed.")
		return false, nil
	}
	if c.yes {
		return true, nil
	}
	keyboard, attended := keyboardOf(ctx)
	if !attended {
		return false, errors.New("there is no terminal to ask at: add --yes to go ahead, or --dry-run to change nothing")
	}
	fmt.Fprintf(stderr, "%s [y/N] ", show.Text(question))
	answers := make(chan string, 1)
	go func() {
		lines := bufio.NewScanner(keyboard)
		lines.Scan()
		answers <- strings.ToLower(strings.TrimSpace(lines.Text()))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(stderr)
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return true, nil
		}
	}
	return false, failed(errors.New("not confirmed: nothing was changed"))
}

// keyboardKey is the context key of an [io.Reader] that stands in for the terminal.
type keyboardKey struct{}

func keyboardOf(ctx context.Context) (keyboard io.Reader, attended bool) {
	if keyboard, attended = ctx.Value(keyboardKey{}).(io.Reader); attended {
		return keyboard, true
	}
	return os.Stdin, term.IsTerminal(int(os.Stdin.Fd()))
}

// forPeople returns where a plan is shown. With --json it must stay out of the way.
func forPeople(cmd *cobra.Command, asJSON bool) io.Writer {
	if asJSON {
		return cmd.ErrOrStderr()
	}
	return cmd.OutOrStdout()
}
