package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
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
		fmt.Fprintf(stderr, "keyrail: %s\n", show.OneLine(err.Error()))
		return exitFailure
	}
	fmt.Fprintf(stderr, "keyrail: %s (see '%s --help')\n", show.OneLine(err.Error()), cmd.CommandPath())
	return exitUsage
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

var errInterrupted = errors.New("interrupted")
