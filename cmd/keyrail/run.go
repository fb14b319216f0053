package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/handlers/webhook"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

type runOptions struct {
	config     worker.Config // without its routes
	route      worker.Route  // for each topic, without its handler
	topics     []string
	priorities priorityFlag
	filters    filterFlag
	webhook    string
	forward    string
	listen     string
	log        logOptions
}

func newRunCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run --brokers HOST:PORT --group G --topic T --webhook URL",
		Short: "Post a topic's records to an HTTP service",
		Long: `Run joins a consumer group and posts each record's value to a webhook.

  2xx                   done
  400, 413, 415, 422    dead-lettered now
  3xx, 401, 403, 404, 405, 429, 502, 503, no connection
                        the service is down: wait, and spend no attempt
  anything else         retried after each --retry delay, then dead-lettered

With --forward it copies each record to another topic instead.

SIGTERM or Ctrl-C lets running calls finish, commits and exits 0. A second
signal exits at once.`,
		Example: "  keyrail run --brokers localhost:9092 --group billing --topic orders \\\n" +
			"    --webhook http://localhost:8080/events --concurrency 64",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	o.addFlags(cmd)
	return cmd
}

func (o *runOptions) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	addBrokersFlag(cmd, &o.config.Brokers)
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
	f.BoolVar(&o.route.SkipFailed, "skip-failed", false, "with --side-topics none, skip a record that would halt its partition")
	f.BoolVar(&o.route.DisableOutageGuard, "disable-outage-guard", false, "spend attempts even while the service is down")
	o.addFlowFlags(cmd)

	f.Var(newChoice(&o.config.Balancer, []option[worker.Balancer]{
		{"cooperative", worker.BalanceCooperative}, {"range", worker.BalanceRange}, {"server-side", worker.BalanceServerSide},
	}), "balancer", "`name` of the group's balancer: cooperative, range or server-side")
	f.DurationVar(&o.config.SessionTimeout, "session-timeout", 45*time.Second, "how long the group waits for a silent worker")
	f.StringVar(&o.listen, "listen", "", "`HOST:PORT` on which to serve /metrics, /livez and /readyz")
	o.log.addFlags(cmd)
}

// check reports the mistakes that are better told by a flag's name than by
// the name of a field in [worker.Config].
func (o *runOptions) check() error {
	var missing []string
	for _, required := range []use{
		{"--brokers HOST:PORT", len(o.config.Brokers) > 0},
		{"--group NAME", o.config.Group != "" || o.config.Broadcast},
		{"--topic NAME", len(o.topics) > 0},
		{"--webhook URL", o.webhook != "" || o.forward != ""},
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
	case o.listen != "" && checkHostPort(o.listen) != nil:
		return fmt.Errorf("--listen is %q: use HOST:PORT or :PORT, such as :9464", o.listen)
	}
	return o.checkFlow()
}

// handler returns the routes' handler, and the topics that it writes to.
func (o *runOptions) handler() (worker.Handler, []string, error) {
	if o.forward == "" {
		h, err := webhook.New(webhook.Config{URL: o.webhook})
		return h, nil, err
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

func (o *runOptions) workerConfig() (worker.Config, error) {
	if err := o.check(); err != nil {
		return worker.Config{}, err
	}
	handler, outputs, err := o.handler()
	if err != nil {
		return worker.Config{}, err
	}
	cfg := o.config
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

func (o *runOptions) run(ctx context.Context, stdout, stderr io.Writer) error {
	cfg, err := o.workerConfig()
	if err != nil {
		return err
	}
	cfg.Logger = o.log.logger(stderr)
	registry := newRegistry()
	if o.listen != "" {
		cfg.Registerer = registry
	}
	w, err := worker.New(cfg)
	if err != nil {
		return err
	}

	if o.listen != "" {
		server, err := listen(o.listen, w, registry, cfg.Logger)
		if err != nil {
			return failed(err)
		}
		defer server.Close()
	}
	defer context.AfterFunc(ctx, func() {
		cfg.Logger.Info("stopping: running calls may finish; a second signal exits at once")
	})()
	if err := w.Run(ctx); err != nil {
		return failed(err)
	}
	c := w.Stats().Counts
	fmt.Fprintf(stdout, "keyrail stopped: %d succeeded, %d retried, %d held, %d dead-lettered, %d skipped, %d shed, %d scheduled\n",
		c.Succeeded, c.Retried, c.Held, c.DeadLettered, c.Skipped, c.Shed, c.Scheduled)
	return nil
}
