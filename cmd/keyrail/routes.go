package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/worker"
)

// routeOptions are the settings of a worker and its routes, for run and for the
// commands that prepare for it. Those call addFlags, then plans or workerConfig,
// and use the connection; the other fields are not for them.
type routeOptions struct {
	connection
	config     worker.Config // without its connection and routes
	route      worker.Route  // for each topic, without its handler
	topics     []string
	priorities priorityFlag
	filters    filterFlag
	webhook    string
	forward    string
}

func (o *routeOptions) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	o.connection.addFlags(cmd)
	f.StringVarP(&o.config.Group, "group", "g", "", "`name` of the consumer group; it also starts the side topics' names")
	f.VarP(listFlag{&o.topics, "name", retrytopics.CheckName}, "topic", "t", "topic to consume; repeat for several")
	f.StringVar(&o.webhook, "webhook", "", "`URL` to post each record to")
	f.StringVar(&o.forward, "forward", "", "`topic` to copy each record to, once and in key order, in place of --webhook")

	f.IntVar(&o.route.Concurrency, "concurrency", 0, "most calls at once for a topic (default one for each partition)")
	f.Var(scheduleFlag{&o.route.Retry}, "retry", "one retry for each delay, or none")
	f.DurationVar(&o.route.Timeout, "timeout", 30*time.Second, "longest that a call may take")
	f.Var(newChoice(&o.route.Order, []option[worker.Order]{
		{"key", worker.OrderKey}, {"partition", worker.OrderPartition}, {"none", worker.OrderNone},
	}), "order", "`mode` in which records wait for each other: key, partition or none")
	f.Var(newChoice(&o.route.SideTopics, []option[worker.SideTopics]{
		{"all", worker.AllSideTopics}, {"dlq", worker.DeadLetterOnly}, {"none", worker.NoSideTopics},
	}), "side-topics", "`set` of topics to keep: all, dlq or none; the last two retry in memory")
	f.BoolVar(&o.route.Park, "park", false, "keep a dead letter's key waiting until the letter is replayed or skipped")
	f.BoolVar(&o.route.SkipFailed, "skip-failed", false, "with --side-topics none, skip a record that would halt its partition")
	f.BoolVar(&o.route.DisableOutageGuard, "disable-outage-guard", false, "spend attempts even while the service is down")
	o.addFlowFlags(cmd)

	f.Var(newChoice(&o.config.Balancer, []option[worker.Balancer]{
		{"cooperative", worker.BalanceCooperative}, {"range", worker.BalanceRange}, {"server-side", worker.BalanceServerSide},
	}), "balancer", "`name` of the group's balancer: cooperative, range or server-side")
	f.DurationVar(&o.config.SessionTimeout, "session-timeout", 45*time.Second, "how long the group waits for a silent worker")
	f.StringVar(&o.config.SideTopicTemplate, "side-topic-template", retrytopics.DefaultTemplate, "`template` that names the side topics")
}

// check reports the mistakes that are better told by a flag's name than by
// the name of a field in [worker.Config].
func (o *routeOptions) check() error {
	var missing []string
	for _, required := range []use{
		{"--brokers HOST:PORT", len(o.brokers) > 0},
		{"--group NAME", o.config.Group != "" || o.config.Broadcast},
		{"--topic NAME", len(o.topics) > 0},
	} {
		if !required.given {
			missing = append(missing, required.flag)
		}
	}
	switch {
	case missing != nil:
		return fmt.Errorf("missing %s", strings.Join(missing, ", "))
	case o.route.Concurrency < 0:
		return fmt.Errorf("--concurrency is %d: use a positive number, or 0 for one call for each partition", o.route.Concurrency)
	case o.route.Timeout <= 0:
		return fmt.Errorf("--timeout is %v: use a positive time, such as 30s", o.route.Timeout)
	case o.config.SessionTimeout <= 0:
		return fmt.Errorf("--session-timeout is %v: use a positive time, such as 45s", o.config.SessionTimeout)
	case o.route.SkipFailed && o.route.SideTopics != worker.NoSideTopics && !o.config.Broadcast:
		return errors.New("--skip-failed is for a worker with no dead-letter topic: add --side-topics none")
	}
	return o.checkFlow()
}

// handler returns the routes' handler, and the topics that it writes to.
func (o *routeOptions) handler() (worker.Handler, []string, error) {
	if o.forward == "" {
		return worker.HandlerFunc(func(context.Context, *worker.Record) error {
			return worker.Unavailable(errors.New("this route is only described"))
		}), nil, nil
	}
	if err := retrytopics.CheckName(o.forward); err != nil {
		return nil, nil, fmt.Errorf("--forward: %w", err)
	}
	if slices.Contains(o.topics, o.forward) {
		return nil, nil, fmt.Errorf("--forward names %q, which is also a --topic, so records would go round for ever: name another", o.forward)
	}
	err := use{"--forward", true}.excludes("takes its place", use{"--webhook", o.webhook != ""})
	return handlers.Forward(o.forward, nil), []string{o.forward}, err
}

// workerConfig describes the worker, but needs no webhook, so it is not for running.
func (o *routeOptions) workerConfig() (worker.Config, error) {
	if err := o.check(); err != nil {
		return worker.Config{}, err
	}
	handler, outputs, err := o.handler()
	if err != nil {
		return worker.Config{}, err
	}
	cfg := o.config
	cfg.Brokers = o.brokers
	if cfg.ClientOptions, err = o.options(); err != nil {
		return worker.Config{}, err
	}
	for _, topic := range o.topics {
		route := o.route
		route.Topic, route.Handler, route.Outputs, route.Filter = topic, handler, outputs, o.filters.filter()
		if len(o.priorities) > 0 {
			cfg.SharedConcurrency, route.Concurrency = route.Concurrency, 0
			route.Priority = o.priorities[topic]
		}
		cfg.Routes = append(cfg.Routes, route)
	}
	return cfg, nil
}

// plans checks the settings, and returns the side topics that each route needs,
// in the order of the routes of [routeOptions.workerConfig].
func (o *routeOptions) plans() ([]admin.Plan, error) {
	cfg, err := o.workerConfig()
	if err != nil {
		return nil, err
	}
	w, err := worker.New(cfg)
	if err != nil {
		return nil, err
	}
	return w.Plans(), nil
}
