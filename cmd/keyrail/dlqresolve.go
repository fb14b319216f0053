package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

// defaultReplayRate spares a service that has just recovered, and gets through
// 50,000 letters in about four minutes.
const defaultReplayRate = 200

// resolveOptions are the flags of replay and skip.
type resolveOptions struct {
	dlqOptions
	consent   consent
	replay    bool
	overtaken bool
	rate      float64
	noWait    bool
}

func newReplayCommand() *cobra.Command {
	o := resolveOptions{replay: true}
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Run dead letters again, in each key's order",
		Long: `Replay hands the unresolved dead letters back to this group's workers, and waits
for the outcome. Nothing is written to the source topic. It is safe to interrupt
and to run again: no letter is replayed twice.

It leaves a letter out, and says so, if a newer record of its key has been
handled, or if an older letter of its key stays unresolved. Run 'keyrail pause'
first, so that no newer record gets ahead meanwhile; replays run during a pause.

The exit status is 1 if any letter dies again.`,
		Example: "  keyrail dlq replay -b localhost:9092 -g billing -t orders --limit 20\n" +
			"  keyrail dlq replay -b localhost:9092 -g billing -t orders --since 2h --rate 1000",
	}
	f := cmd.Flags()
	f.BoolVar(&o.overtaken, "allow-overtaken", false, "replay letters even after a newer record of their key")
	f.Float64Var(&o.rate, "rate", defaultReplayRate, "most `letters` a second; 0 is no limit")
	f.BoolVar(&o.noWait, "no-wait", false, "queue the letters without waiting for the workers, after which they cannot be stopped")
	o.consent.addFlags(cmd)
	return o.command(cmd, o.run)
}

func newSkipCommand() *cobra.Command {
	var o resolveOptions
	cmd := &cobra.Command{
		Use:   "skip",
		Short: "Give up dead letters, and let their parked keys go on",
		Long: `Skip resolves dead letters without running them, and unparks their keys. It also
frees a parked key whose letter has expired. A skipped letter cannot be replayed,
but 'keyrail dlq export --all' still writes it.`,
		Example: "  keyrail dlq skip -b localhost:9092 -g billing -t orders --key order-17",
	}
	cmd.Flags().BoolVar(&o.overtaken, "only-overtaken", false, "only letters that a newer record of their key has, or may have, overtaken")
	o.consent.addFlags(cmd)
	return o.command(cmd, o.run)
}

func (o *resolveOptions) run(cmd *cobra.Command, route admin.Route) error {
	if o.rate < 0 || math.IsNaN(o.rate) || math.IsInf(o.rate, 0) {
		return fmt.Errorf("--rate is %v: use letters a second, or 0 for no limit", o.rate)
	}
	res, err := o.plan(cmd.Context(), route, cmd.ErrOrStderr())
	if err != nil {
		return failed(err)
	}
	people := forPeople(cmd, o.json)
	report := newResolveReport(res, o.consent.dryRun)
	if err := o.describePlan(report).Print(people); err != nil {
		return failed(err)
	}
	if len(res.Letters) > 0 {
		verb := map[bool]string{true: "Replay", false: "Skip"}[o.replay]
		if agreed, err := o.consent.ask(cmd, verb+" "+countLetters(len(res.Letters))+"?"); err != nil {
			return err
		} else if agreed {
			return failed(o.resolve(cmd, route, report, people))
		}
	}
	return failed(o.printReport(cmd, report))
}

func (o *resolveOptions) plan(ctx context.Context, route admin.Route, stderr io.Writer) (*admin.Resolution, error) {
	ctx, stop := showReading(ctx, stderr)
	defer stop()
	plan := route.PlanSkip
	if o.replay {
		plan = route.PlanReplay
	}
	res, err := plan(ctx, admin.Selection{Partitions: o.filter.partitions, Match: o.filter.matches, Limit: o.filter.limit, Overtaken: o.overtaken})
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("%w: nothing was changed", errInterrupted)
	}
	return res, err
}

func (o *resolveOptions) resolve(cmd *cobra.Command, route admin.Route, report *resolveReport, people io.Writer) error {
	ctx := cmd.Context()
	report.Waited = o.replay && !o.noWait && report.res.Attended
	var latest atomic.Pointer[admin.Tally]
	latest.Store(new(admin.Tally))
	stop := show.Progress(cmd.ErrOrStderr(), func() string {
		t := latest.Load()
		line := "queued " + strconv.Itoa(t.Queued) + " of " + countLetters(report.Letters)
		if report.Waited {
			line += fmt.Sprintf(": %d succeeded, %d died again, %d with the workers", t.Succeeded, t.DiedAgain, t.Queued-t.Succeeded-t.DiedAgain)
		}
		return line
	})
	tally, err := route.Resolve(ctx, report.res, admin.Pace{Rate: o.rate, Follow: report.Waited, Report: func(t admin.Tally) { latest.Store(&t) }})
	stop()

	report.Resolved, report.Succeeded, report.DiedAgain, report.Dropped = tally.Queued, tally.Succeeded, tally.DiedAgain, tally.Dropped
	printErr := errors.Join(o.describeOutcome(report).Print(people), o.printReport(cmd, report))
	if errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	switch rest := report.Letters - tally.Queued - tally.Dropped; {
	case errors.Is(err, admin.ErrTakenOver):
		return fmt.Errorf("%w: 'keyrail dlq summary' shows what is left", err)
	case err != nil && rest > 0:
		return fmt.Errorf("%w; %s not reached: run the command again, which repeats nothing", err, countLetters(rest))
	case err != nil:
		return fmt.Errorf("%w; all the letters are queued, and 'keyrail status' shows how far they have got", err)
	case tally.DiedAgain > 0:
		return fmt.Errorf("%s died again: 'keyrail dlq summary' shows why", countLetters(tally.DiedAgain))
	}
	return printErr
}

func (o *resolveOptions) printReport(cmd *cobra.Command, report *resolveReport) error {
	if !o.json {
		return nil
	}
	return show.JSON(cmd.OutOrStdout(), report)
}
