package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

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
	words := []string{"keyrail", command, "--group", shellWord(t.names.Group), "--topic", t.names.Source}
	if t.names.Template != retrytopics.DefaultTemplate {
		words = append(words, "--side-topic-template", shellWord(t.names.Template))
	}
	return strings.Join(append(words, flags...), " ")
}

// title names the route for people.
func (t *target) title() string { return fmt.Sprintf("group %s on %s", t.names.Group, t.names.Source) }

// say prints a line that may hold others' text.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, showText(fmt.Sprintf(format, args...)))
}

// plural returns a count with its noun, which ends like "key" or like "retry".
func plural[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "ry"):
		noun = strings.TrimSuffix(noun, "y") + "ie"
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun + "s"
}

// showSpan writes a length of time to the second, without trailing zeros.
func showSpan(d time.Duration) string {
	text := max(d, 0).Round(time.Second).String()
	return strings.Replace(strings.Replace(text, "m0s", "m", 1), "h0m", "h", 1)
}

// showMoment writes a time, and how far it is from now.
func showMoment(t time.Time) string {
	distance := showSpan(time.Since(t)) + " ago"
	if time.Until(t) > 0 {
		distance = "in " + showSpan(time.Until(t))
	}
	return fmt.Sprintf("%s (%s)", stamp(t), distance)
}

// addTimeoutFlag adds the --timeout of a command that waits for the workers.
func addTimeoutFlag(cmd *cobra.Command, timeout *time.Duration, preset time.Duration, usage string) {
	*timeout = preset
	cmd.Flags().Func("timeout", usage, func(text string) (err error) {
		if *timeout, err = time.ParseDuration(text); err != nil || *timeout <= 0 {
			return errors.New("use a time above zero with its unit, such as 90s or 10m")
		}
		return nil
	})
	cmd.Flags().Lookup("timeout").DefValue = showSpan(preset)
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
