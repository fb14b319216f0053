package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

type drainOptions struct {
	target
	consent
	timeout time.Duration
}

type drainJSON struct {
	Drained bool `json:"drained"`
	statusJSON
}

func newDrainCommand() *cobra.Command {
	var o drainOptions
	cmd := &cobra.Command{
		Use:   "drain --brokers HOST:PORT --group G --topic T",
		Short: "Empty the side topics and pause, before another consumer takes over",
		Long: `Drain waits until no record is pending in a side topic and no key is parked, and
leaves the route paused so that it stays that way. The workers can then be
stopped, and a consumer that reads only the source can take over.

Traffic may go on. If drain fails or is interrupted, it resumes what it paused.
When the group has no members it only checks, and asks nothing.`,
		Example: "  keyrail drain --brokers localhost:9092 --group billing --topic orders --timeout 1h",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.onRoute(func(route admin.Route) error { return o.run(cmd, route) })
		},
	}
	o.target.addFlags(cmd)
	o.consent.addFlags(cmd)
	addTimeoutFlag(cmd, &o.timeout, 15*time.Minute, "`time` after which to give up")
	return cmd
}

func (o *drainOptions) run(cmd *cobra.Command, route admin.Route) error {
	ctx, stdout, stderr := cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	reading, stop := showReading(ctx, stderr)
	s, err := route.Status(reading)
	stop()
	if err != nil {
		return failed(err)
	}
	if o.dryRun || len(s.Members) > 0 && s.SideTopics {
		show.Line(stderr, "To drain and pause: %s, with %s.", o.title(), showPending(s))
		agreed, err := o.ask(cmd, "Go ahead?")
		if err != nil {
			return err
		}
		if !agreed {
			return failed(o.report(stdout, s, false))
		}
	}

	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	var latest atomic.Pointer[admin.Status]
	latest.Store(new(s))
	stop = show.Progress(stderr, func() string { return "draining: " + showPending(*latest.Load()) })
	drained, err := route.Drain(ctx, func(s admin.Status) { latest.Store(&s) })
	stop()
	if why, ended := whyEnded(ctx, err, o.timeout); ended {
		advice := "it is safe to drain again"
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			advice = o.advise(*latest.Load())
		}
		return failed(fmt.Errorf("not drained: %s with %s; %s", why, showPending(*latest.Load()), advice))
	} else if err != nil {
		return failed(fmt.Errorf("not drained: %w", err))
	}
	if drained.Unpurged != nil {
		show.Line(stderr, "keyrail: warning: cannot purge the side topics, whose finished records would run again if keyrail came back after "+
			"offsets.retention.minutes; the workers purge them as they stop or, if they may not either, delete those topics after the hand-over: %v", drained.Unpurged)
	}
	return failed(o.report(stdout, drained.Status, true))
}

// showPending lists what a drain waits for.
func showPending(s admin.Status) string {
	total := s.Total()
	var parts []string
	add := func(n int, noun, more string) {
		if n > 0 {
			parts = append(parts, show.Count(n, noun)+more)
		}
	}
	add(total.Retrying(), "retry", " (the last due in "+show.Span(time.Until(total.LastRetry))+")")
	add(total.Held, "held record", "")
	add(total.Scheduled, "scheduled record", " (the last due in "+show.Span(time.Until(total.LastScheduled))+")")
	add(total.Replays, "replay", "")
	add(total.ParkedKeys, "parked key", "")
	if len(parts) == 0 {
		parts = []string{"nothing pending"}
	}
	still := slices.DeleteFunc(slices.Clone(s.Partitions), func(p admin.PartitionState) bool { return !p.Still })
	return fmt.Sprintf("%s, and %d of %s paused", strings.Join(parts, ", "), len(still), show.Count(len(s.Partitions), "partition"))
}

// advise says what could make another drain succeed.
func (o *drainOptions) advise(s admin.Status) string {
	switch total := s.Total(); {
	case slices.ContainsFunc(s.Partitions, func(p admin.PartitionState) bool { return p.Note.Outage }):
		return "the service is down: bring it back, and drain again"
	case total.Retrying()+total.Replays > 0:
		return "raise --timeout, or fix what fails and end the retries' wait: " + o.suggest("retry-now")
	}
	return "raise --timeout, and check that all members are keyrail workers: " + o.suggest("status")
}

func (o *drainOptions) report(w io.Writer, s admin.Status, drained bool) error {
	switch {
	case o.json:
		return show.JSON(w, drainJSON{drained, o.newStatusJSON(s)})
	case !drained:
		return o.printStatus(w, s)
	case len(s.Members) == 0:
		show.Line(w, "Drained: nothing is pending and the group has no members. Another consumer can take over.")
	case !s.SideTopics:
		show.Line(w, "Drained: the route has no side topics. Another consumer can take over at any time.")
	default:
		show.Line(w, "Drained and paused. Stop the workers, check with drain again, and start the other consumer.")
	}
	if slices.ContainsFunc(s.Partitions, func(p admin.PartitionState) bool {
		return p.Paused || s.Backlogs[p.Partition].Queued == retrytopics.Pause
	}) {
		show.Line(w, "Before keyrail runs this route again: %s", o.suggest("resume"))
	}
	for _, p := range s.Partitions {
		if p.Ahead > 0 {
			show.Line(w, "Partition %d: another consumer will repeat up to %s above the commit at offset %d, in order.",
				p.Partition, show.Count(p.Ahead, "finished record"), p.Committed)
		}
	}
	if letters := s.Total().DeadLetters; letters > 0 {
		show.Line(w, "Another consumer will not see the %s; see: %s", show.Count(letters, "unresolved dead letter"), o.suggest("dlq summary"))
	}
	for _, remark := range unknowns(s.Survey) {
		show.Line(w, "%s", remark)
	}
	return nil
}
