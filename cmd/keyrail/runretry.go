package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/settings"
	"github.com/keyrail/keyrail/retrytopics"
)

// retryOptions are the settings that make a route's schedule.
type retryOptions struct {
	delays    delaysFlag
	limit     string
	immediate int
	jitter    float64
}

func (o *retryOptions) addFlags(f *pflag.FlagSet) {
	f.Var(&o.delays, "retry", "one retry for each delay, or none; 1s..5m doubles from the first to the last")
	f.StringVar(&o.limit, "retry-limit", "", "`number` of delayed retries, or forever; the last delay repeats (default one for each delay)")
	f.Var(newCount(&o.immediate, 0), "retry-immediate", "retries to make at once, in memory, before the first delay")
	f.Float64Var(&o.jitter, "retry-jitter", retrytopics.Schedule{}.Jitter(), "largest `fraction` of a delay to add at random")
}

// schedule returns the zero schedule if all the settings are at their defaults.
func (o *retryOptions) schedule() (retrytopics.Schedule, error) {
	s := o.delays.schedule
	if o.immediate != 0 {
		s = s.WithImmediate(o.immediate)
	}
	if o.jitter != s.Jitter() {
		if s = s.WithJitter(o.jitter); s.Validate() != nil {
			return s, fmt.Errorf("--retry-jitter gives %w", s.Validate())
		}
	}
	if o.limit == "" {
		return s, nil
	}
	limit, err := parseCount(o.limit)
	if strings.EqualFold(o.limit, "forever") {
		limit = retrytopics.Forever
	} else if err != nil {
		return s, fmt.Errorf("--retry-limit is %q: use a whole number, or forever", o.limit)
	}
	if s = s.WithLimit(limit); s.Validate() != nil {
		return s, errors.New("--retry-limit has no delay to repeat: list one in --retry, or remove the limit")
	}
	return s, nil
}

const noDelays = "none"

// A delaysFlag is a flag that takes retry delays, at once or by being repeated.
type delaysFlag struct {
	schedule retrytopics.Schedule
	delays   []time.Duration
	none     bool // was said, so that no delay may follow
}

func (f *delaysFlag) Set(text string) error {
	fields := splitList(text)
	if len(fields) == 0 {
		return errors.New("no delays: list some, such as 500ms,30s,5m, or say none")
	}
	for _, field := range fields {
		if strings.EqualFold(field, noDelays) {
			f.none = true
			continue
		}
		delays, err := parseDelays(field)
		if err != nil {
			return fmt.Errorf("%.100q is not a delay: %w", field, err)
		}
		f.delays = append(f.delays, delays...)
	}
	switch {
	case f.none && len(f.delays) > 0:
		return errors.New("none cannot go with a delay: remove one")
	case len(f.delays) > settings.MaxItems:
		return fmt.Errorf("more than %d delays: repeat the last with a retry limit", settings.MaxItems)
	}
	f.schedule = retrytopics.List(f.delays...)
	return f.schedule.Validate()
}

// parseDelays reads one delay, or FIRST..LAST.
func parseDelays(text string) ([]time.Duration, error) {
	from, to, doubles := strings.Cut(text, "..")
	first, err := parseSpan(from)
	if err != nil || !doubles {
		return []time.Duration{first}, err
	}
	last, err := parseSpan(to)
	if err == nil && last < first {
		err = errors.New("put the shorter first, as in 1s..5m")
	}
	return retrytopics.Exponential(first, last, retrytopics.Forever).Tiers(), err
}

func (f *delaysFlag) Append(text string) error { return f.Set(text) }

func (f *delaysFlag) Replace(texts []string) error {
	if *f = (delaysFlag{schedule: retrytopics.List()}); len(texts) == 0 {
		return nil
	}
	return f.Set(strings.Join(texts, ","))
}

func (f *delaysFlag) GetSlice() []string {
	delays := f.delays
	if f.schedule.IsZero() {
		delays = f.schedule.Tiers()
	}
	if len(delays) == 0 {
		return []string{noDelays}
	}
	var texts []string
	for _, d := range delays {
		texts = append(texts, formatSpan(d))
	}
	return texts
}

func (f *delaysFlag) String() string { return strings.Join(f.GetSlice(), ",") }
func (*delaysFlag) Type() string     { return "delays" }
