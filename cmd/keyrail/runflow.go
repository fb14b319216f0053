package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
)

// addFlowFlags adds the flags that say which records run, and when.
func (o *routeSettings) addFlowFlags(f *pflag.FlagSet) {
	r := &o.route
	f.Var(newSpan(&r.Delay, 0), "delay", "run each record no sooner than this long after its timestamp")
	f.BoolVar(&r.Scheduled, "scheduled", false, "run a record no sooner than its keyrail-deliver-at header says; includes --allow-defer")
	f.BoolVar(&r.AllowDefer, "allow-defer", false, "let the webhook put a record off, by answering 425 with Keyrail-Deliver-At")
	f.Var(newSpan(&r.Horizon, 30*oneDay), "horizon", "dead-letter a record that is due further ahead than this")
	f.Var(listFlag{&o.priorities, "[TOPIC=]LEVEL", checkPriority}, "priority", "rank in --shared-concurrency, from 0 to 9, the most urgent; repeat for several topics")
	f.Float64Var(&r.RateLimit.PerSecond, "rate-limit", 0, "most `calls` a second for a topic (default no limit)")
	f.Var(newChoice(&r.RateLimit.WholeGroup, []option[bool]{{"worker", false}, {"group", true}}),
		"rate-limit-scope", "`scope` of --rate-limit: worker or group")
	f.StringArrayVar(&o.filters, "filter", nil, "skip records without this `HEADER=VALUE`; repeat for other values or headers")
	f.Var(newSpan(&r.MaxAge, 0), "max-age", "shed a record that is older than this when its turn comes")
	f.BoolVar(&r.AtMostOnce, "at-most-once", false, "commit before calling and never retry; a crash then loses records")
}

// parsePriority returns an empty topic for a level that is for any.
func parsePriority(text string) (topic string, level int, err error) {
	topic, number, named := strings.Cut(text, "=")
	if !named {
		topic, number = "", text
	}
	if level, err = strconv.Atoi(number); err != nil {
		return "", 0, errors.New("use LEVEL or TOPIC=LEVEL, with a level from 0 to 9, the most urgent")
	}
	return topic, level, nil
}

func checkPriority(text string) error {
	_, _, err := parsePriority(text)
	return err
}

// priority returns the level that names the topic, or else the one that names none.
func (o *routeSettings) priority(topic string, known []string) (int, error) {
	levels := map[string]int{}
	for _, text := range o.priorities {
		name, level, _ := parsePriority(text)
		if _, twice := levels[name]; twice {
			return 0, errors.New("--priority gives a topic two levels: keep one")
		}
		if name != "" && !slices.Contains(known, name) {
			return 0, fmt.Errorf("--priority names %q, which is not consumed: add it as a topic", name)
		}
		levels[name] = level
	}
	if level, named := levels[topic]; named {
		return level, nil
	}
	return levels[""], nil
}

// warnings tells of filters that were likely meant as several, and so would skip every record.
func (o *routeSettings) warnings() (warnings []string) {
	for _, pair := range o.filters {
		if strings.Contains(pair, ",") {
			warnings = append(warnings, fmt.Sprintf("the filter %q is one value with a comma in it: for several, repeat --filter or write a list", pair))
		}
	}
	return warnings
}

// filter returns nil if there are no filters.
func (o *routeSettings) filter() (func(*worker.Record) bool, error) {
	wanted := map[string][]string{}
	for _, pair := range o.filters {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("--filter is %q: use HEADER=VALUE, such as kind=sms", pair)
		}
		wanted[name] = append(wanted[name], value)
	}
	if len(wanted) == 0 {
		return nil, nil
	}
	var all []func(*worker.Record) bool
	for name, values := range wanted {
		all = append(all, handlers.HeaderIs(name, values...))
	}
	return func(r *worker.Record) bool {
		for _, passes := range all {
			if !passes(r) {
				return false
			}
		}
		return true
	}, nil
}
