package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
)

const longestWait = 100 * 365 * 24 * time.Hour

// addFlowFlags adds the flags that say which records run, and when.
func (o *routeOptions) addFlowFlags(cmd *cobra.Command) {
	f, r := cmd.Flags(), &o.route
	f.DurationVar(&r.Delay, "delay", 0, "run each record no sooner than this long after its timestamp")
	f.BoolVar(&r.Scheduled, "scheduled", false, "run a record no sooner than its keyrail-deliver-at header says; includes --allow-defer")
	f.BoolVar(&r.AllowDefer, "allow-defer", false, "let the webhook put a record off, by answering 425 with Keyrail-Deliver-At")
	f.DurationVar(&r.Horizon, "horizon", 0, "dead-letter a record that is due further ahead than this (default 720h)")
	f.Var(&o.priorities, "priority", "a topic's priority, from 0 to 9; all topics then share --concurrency; repeat for several")
	f.Float64Var(&r.RateLimit.PerSecond, "rate-limit", 0, "most `calls` a second for a topic (default no limit)")
	f.Var(newChoice(&r.RateLimit.WholeGroup, []option[bool]{{"worker", false}, {"group", true}}),
		"rate-limit-scope", "`scope` of --rate-limit: worker or group")
	f.Var(&o.filters, "filter", "skip records without this header value; repeat for other values or headers")
	f.DurationVar(&r.MaxAge, "max-age", 0, "shed a record that is older than this when its turn comes")
	f.BoolVar(&r.AtMostOnce, "at-most-once", false, "commit before calling and never retry; a crash then loses records")
	f.BoolVar(&o.config.Broadcast, "broadcast", false, "join no group, and get every record that is written from now on")
}

// A use is a flag, as a message names it, and whether it was given.
type use struct {
	flag  string
	given bool
}

// excludes returns an error if u was given with any of the others.
func (u use) excludes(reason string, others ...use) error {
	if i := slices.IndexFunc(others, func(o use) bool { return o.given }); u.given && i >= 0 {
		return fmt.Errorf("%s cannot go with %s, since it %s: remove one", u.flag, others[i].flag, reason)
	}
	return nil
}

func checkWait(flag string, d time.Duration) error {
	if d != 0 && (d < time.Millisecond || d > longestWait) {
		return fmt.Errorf("%s is %v: use a time from 1ms to 100 years, such as 30m", flag, d)
	}
	return nil
}

func (o *routeOptions) checkFlow() error {
	r := &o.route
	for _, topic := range slices.Sorted(maps.Keys(o.priorities)) {
		if !slices.Contains(o.topics, topic) {
			return fmt.Errorf("--priority names %q, which is not consumed: add --topic %s", topic, topic)
		}
	}
	switch rate := r.RateLimit.PerSecond; {
	case len(o.priorities) > 0 && r.Concurrency == 0:
		return errors.New("--priority needs --concurrency, the most calls at once that the topics share")
	case rate != 0 && (math.IsNaN(rate) || rate < 1e-4 || rate > 1e9):
		return fmt.Errorf("--rate-limit is %v: use 0.0001 to 1000000000 calls a second", rate)
	case rate == 0 && r.RateLimit.WholeGroup:
		return errors.New("--rate-limit-scope needs --rate-limit")
	case r.Horizon != 0 && !r.Scheduled && !r.AllowDefer:
		return errors.New("--horizon needs --scheduled or --allow-defer")
	}

	timers := use{"--allow-defer", r.AllowDefer}
	if r.Scheduled {
		timers = use{"--scheduled", true}
	}
	atMostOnce := use{"--at-most-once", r.AtMostOnce}
	onlyDLQ := use{"--side-topics dlq", r.SideTopics == worker.DeadLetterOnly}
	noSides := use{"--side-topics none", r.SideTopics == worker.NoSideTopics}
	return cmp.Or(
		checkWait("--delay", r.Delay), checkWait("--horizon", r.Horizon), checkWait("--max-age", r.MaxAge),
		use{"--broadcast", o.config.Broadcast}.excludes("has no group and stores nothing",
			timers, atMostOnce, onlyDLQ, use{"--forward", o.forward != ""}, use{"--rate-limit-scope group", r.RateLimit.WholeGroup}),
		atMostOnce.excludes("calls once and dead-letters a failure", use{"--retry", !r.Retry.IsZero()}, timers, noSides),
		timers.excludes("sets records aside in side topics", onlyDLQ, noSides, use{"--order partition", r.Order == worker.OrderPartition}),
		use{"--delay", r.Delay != 0}.excludes("would make every due time late", timers),
	)
}

// filter returns nil if there are no filters.
func (f *filterFlag) filter() func(*worker.Record) bool {
	if len(*f) == 0 {
		return nil
	}
	var all []func(*worker.Record) bool
	for name, values := range *f {
		all = append(all, handlers.HeaderIs(name, values...))
	}
	return func(r *worker.Record) bool {
		for _, passes := range all {
			if !passes(r) {
				return false
			}
		}
		return true
	}
}
