package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/settings"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// routeSettings are the settings that may differ between a worker's routes.
type routeSettings struct {
	route      worker.Route // the fields that one flag sets
	topics     []string
	retry      retryOptions
	priorities []string
	filters    []string
	handler    handlerOptions
}

func (o *routeSettings) flags() *pflag.FlagSet {
	f, r := newFlagSet(), &o.route
	f.VarP(listFlag{&o.topics, "name", retrytopics.CheckName}, "topic", "t", "topic to consume; repeat for several")
	o.handler.addFlags(f)
	f.Var(newCount(&r.Concurrency, 0), "concurrency", "most calls at once for a topic (default one for each partition)")
	f.Var(newSpan(&r.Timeout, 30*time.Second), "timeout", "longest that a call may take")
	f.Var(newChoice(&r.Order, []option[worker.Order]{
		{"key", worker.OrderKey}, {"partition", worker.OrderPartition}, {"none", worker.OrderNone},
	}), "order", "`mode` in which records wait for each other: key, partition or none")

	o.retry.addFlags(f)
	f.Var(newChoice(&r.SideTopics, []option[worker.SideTopics]{
		{"all", worker.AllSideTopics}, {"dlq", worker.DeadLetterOnly}, {"none", worker.NoSideTopics},
	}), "side-topics", "`set` of topics to keep: all, dlq or none; the last two retry in memory")
	f.BoolVar(&r.Park, "park", false, "keep a dead letter's key waiting until the letter is replayed or skipped")
	f.Var(newSpan(&r.DeadLetterRetention, 0), "dead-letter-retention", "retention to create the dead-letter topic with (default unlimited)")
	f.BoolVar(&r.SkipFailed, "skip-failed", false, "with --side-topics none, skip a record that would halt its partition")
	f.BoolVar(&r.DisableOutageGuard, "disable-outage-guard", false, "spend attempts even while the service is down")
	f.Var(newCount(&r.Fuse.DeadLetters, 0), "fuse-dead-letters", "stop the route after this many dead letters within --fuse-window (default no fuse)")
	f.Float64Var(&r.Fuse.Ratio, "fuse-ratio", 0, "least `fraction` of finished records that those dead letters must be")
	f.Var(newSpan(&r.Fuse.Window, time.Minute), "fuse-window", "time over which the fuse counts")
	o.addFlowFlags(f)
	return f
}

// A route is the settings of one topic, from all their sources.
type route struct {
	routeSettings
	topic  string
	values *pflag.FlagSet
	layer  settings.Layer
	listed settings.Route // in the file, if it is
}

func newRoute(topic string, sources *configuration) (*route, error) {
	r := &route{topic: topic, listed: sources.listed[topic]}
	r.values, r.layer = r.flags(), sources.routeLayer(r.listed)
	return r, r.layer.Apply(r.values)
}

// explain says which of a file's routes err is about, and where its settings are.
func (r *route) explain(err error) error {
	if err = r.layer.Explain(err); err != nil && r.listed.From != "" {
		return fmt.Errorf("route %s: %w", r.topic, err)
	}
	return err
}

// describe returns r with a handler that stands in for its own.
func (r *route) describe(known []string) (d worker.Route, err error) {
	d = r.route
	d.Topic = r.topic
	d.Handler = worker.HandlerFunc(func(context.Context, *worker.Record) error {
		return worker.Unavailable(errors.New("this route is only described"))
	})
	if d.Retry, err = r.retry.schedule(); err != nil {
		return d, err
	}
	if d.Priority, err = r.priority(r.topic, known); err != nil {
		return d, err
	}
	if d.Filter, err = r.filter(); err != nil {
		return d, err
	}
	d.Outputs, err = r.handler.outputs(r.topic)
	return d, err
}

// A need is a setting that does nothing without another.
type need struct {
	name, other string
	met         bool
}

func (r *route) needs() []need {
	return append(r.handler.needs(),
		need{"horizon", "--scheduled or --allow-defer", r.route.Scheduled || r.route.AllowDefer},
		need{"rate-limit-scope", "--rate-limit", r.route.RateLimit.PerSecond != 0},
		need{"fuse-window", "--fuse-dead-letters", r.route.Fuse.DeadLetters != 0},
	)
}

// A routeSet is the routes of a worker.
type routeSet []*route

// checkNeeds refuses a setting that would do nothing. One that the routes share
// has to be of use to only one of them, or to none if some of the file's are left out.
func (routes routeSet) checkNeeds(leftOut bool) error {
	var used []string
	for _, r := range routes {
		for _, n := range r.needs() {
			if (n.met || leftOut) && !slices.Contains(used, n.name) {
				used = append(used, n.name)
			}
		}
	}
	for _, r := range routes {
		for _, n := range r.needs() {
			f := r.values.Lookup(n.name)
			if _, own := r.listed.Layer[n.name]; !n.met && f.Value.String() != f.DefValue && (own || !slices.Contains(used, n.name)) {
				return r.explain(fmt.Errorf("--%s needs %s", n.name, n.other))
			}
		}
	}
	return nil
}

// awaitWebhooks returns once each webhook is ready, or ctx has ended.
func (routes routeSet) awaitWebhooks(ctx context.Context, log *slog.Logger) {
	for _, r := range routes {
		for _, h := range r.handler.webhook.opened {
			if h.WaitReady(ctx, log.With("topic", r.topic)) != nil {
				return
			}
		}
	}
}

func (routes routeSet) close() {
	for _, r := range routes {
		r.handler.dedup.close()
	}
}
