package main

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

type controlOptions struct {
	target
	consent
	command retrytopics.Command
	timeout time.Duration
}

// A controlJSON's Result is dry-run, queued, obeyed or unconfirmed.
type controlJSON struct {
	Command     retrytopics.Command `json:"command"`
	Result      string              `json:"result"`
	Partitions  int                 `json:"partitions"`
	Outstanding admin.Reasons       `json:"outstanding,omitempty"`
}

func newPauseCommand() *cobra.Command {
	return newControlCommand(retrytopics.Pause, "Stop a route's calls on all workers, until resumed",
		`Pause stops all calls of a route but replays of dead letters, and returns once
the running ones have ended. The workers stay in the group, and the pause
outlasts their restarts.`)
}

func newResumeCommand() *cobra.Command {
	return newControlCommand(retrytopics.Resume, "Let a paused route go on, and reset its fuses",
		`Resume undoes a pause, and resets a blown fuse. It takes effect after the
replays that were asked for before it, so that nothing overtakes them.`)
}

func newRetryNowCommand() *cobra.Command {
	return newControlCommand(retrytopics.RetryNow, "Make all of a route's waiting retries due",
		`Retry-now ends the wait of each retry that is waiting, for when the service is
back. One that fails again has spent an attempt. Scheduled records keep their
time, and a paused route stays paused.`)
}

func newControlCommand(command retrytopics.Command, short, long string) *cobra.Command {
	o := controlOptions{command: command}
	cmd := &cobra.Command{
		Use:     string(command) + " --brokers HOST:PORT --group G --topic T",
		Short:   short,
		Long:    long + "\n\nIf the group has no members, the command waits in Kafka for the next worker.",
		Example: "  keyrail " + string(command) + " --brokers localhost:9092 --group billing --topic orders",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.onRoute(func(route admin.Route) error { return o.run(cmd, route) })
		},
	}
	o.target.addFlags(cmd)
	o.consent.addFlags(cmd)
	addTimeoutFlag(cmd, &o.timeout, time.Minute, "`time` to wait for every partition to obey")
	return cmd
}

func (o *controlOptions) run(cmd *cobra.Command, route admin.Route) error {
	s, err := route.Survey(cmd.Context())
	if err == nil {
		err = route.CheckControl(s)
	}
	if err != nil {
		return failed(err)
	}
	paused := 0
	for _, p := range s.Partitions {
		if p.Paused {
			paused++
		}
	}
	show.Line(cmd.ErrOrStderr(), "To %s: %s, with %s (%d paused) and %s.",
		o.command, o.title(), show.Count(len(s.Partitions), "partition"), paused, show.Count(len(s.Members), "member"))
	result := controlJSON{Command: o.command, Result: "dry-run", Partitions: len(s.Partitions)}
	agreed, err := o.ask(cmd, "Go ahead?")
	if err != nil {
		return err
	}
	if !agreed {
		return failed(o.report(cmd.OutOrStdout(), result))
	}
	return failed(o.send(cmd.Context(), route, result, cmd.OutOrStdout(), cmd.ErrOrStderr()))
}

func (o *controlOptions) send(ctx context.Context, route admin.Route, result controlJSON, stdout, stderr io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	var latest atomic.Pointer[string]
	latest.Store(new("the command to be written"))
	stop := show.Progress(stderr, func() string { return show.Text("waiting for " + *latest.Load()) })
	obedience, err := route.Control(ctx, o.command, func(so admin.Obedience) { latest.Store(new(so.Outstanding.String())) })
	stop()

	why, ended := whyEnded(ctx, err, o.timeout)
	switch {
	case !obedience.Written:
		return err
	case err == nil && obedience.Queued:
		result.Result = "queued"
		return o.report(stdout, result)
	case err == nil && len(obedience.Outstanding) == 0:
		result.Result = "obeyed"
		return o.report(stdout, result)
	case ended:
		err = fmt.Errorf("%s; the %s stays in force, but is not confirmed for %s", why, o.command, orAll(obedience.Outstanding))
	case err != nil:
		err = fmt.Errorf("the %s stays in force, but cannot be confirmed: %w", o.command, err)
	default:
		err = fmt.Errorf("the %s stays in force, and all have obeyed but %s", o.command, obedience.Outstanding)
	}
	result.Result, result.Outstanding = "unconfirmed", obedience.Outstanding
	if reportErr := o.report(stdout, result); reportErr != nil {
		return reportErr
	}
	return err
}

func orAll(outstanding admin.Reasons) string {
	if len(outstanding) == 0 {
		return "any partition"
	}
	return outstanding.String()
}

func (o *controlOptions) report(w io.Writer, result controlJSON) error {
	switch {
	case o.json:
		return show.JSON(w, result)
	case result.Result == "queued":
		show.Line(w, "The %s is queued: the group has no members, and the next worker will obey it.", o.command)
	case result.Result == "obeyed":
		show.Line(w, "%s", map[retrytopics.Command]string{
			retrytopics.Pause:    "Paused: no calls are running, apart from any replays.",
			retrytopics.Resume:   "Resumed.",
			retrytopics.RetryNow: "All waiting retries are due.",
		}[o.command])
	}
	return nil
}
