package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/worker"
)

// routeOptions are the settings of a worker and its routes, for run and for the
// commands that prepare for it. Those call addFlags, then plans or workerConfig,
// and use the connection; the other fields are not for them.
type routeOptions struct {
	connection
	config  worker.Config // without its connection and routes
	sources *configuration
}

func (o *routeOptions) addFlags(cmd *cobra.Command) {
	f, c := cmd.Flags(), &o.config
	f.SortFlags = false
	o.sources = addConfigFlag(cmd)
	o.sources.ofWorker = true
	o.connection.addFlags(cmd)
	f.StringVarP(&c.Group, "group", "g", "", "`name` of the consumer group; it also starts the side topics' names")
	// These only parse the command line: each route gets settings of its own.
	f.AddFlagSet(new(routeSettings).flags())

	f.StringVar(&c.SideTopicTemplate, "side-topic-template", retrytopics.DefaultTemplate, "`template` that names the side topics")
	f.Var(newCount(&c.SharedConcurrency, 0), "shared-concurrency", "most calls at once for all the topics that have no --concurrency, by --priority")
	f.BoolVar(&c.Broadcast, "broadcast", false, "join no group, and get every record that is written from now on")
	f.Var(newChoice(&c.Balancer, []option[worker.Balancer]{
		{"cooperative", worker.BalanceCooperative}, {"range", worker.BalanceRange}, {"server-side", worker.BalanceServerSide},
	}), "balancer", "`name` of the group's balancer: cooperative, range or server-side")
	f.Var(newSpan(&c.SessionTimeout, 45*time.Second), "session-timeout", "how long the group waits for a silent worker")
	f.Var(newSpan(&c.DrainTimeout, 0), "drain-timeout", "how long running calls may go on after a signal or a revocation (default the longest --timeout)")
	f.Var(newSpan(&c.CheckpointInterval, time.Second), "checkpoint-interval", "how often progress is committed")
	f.Var(newSize(&c.MaxBufferedBytes, 64<<20), "max-buffered-bytes", "most that records waiting in memory may take")
	f.Var(newCount(&c.MaxWaitingKeys, 100_000), "max-waiting-keys", "most keys that may wait for a retry")
	f.Var(newSize(&c.MaxRecordBytes, 16<<20), "max-record-bytes", "largest record, uncompressed, that can be copied to a side topic")
}

// workerConfig checks the settings and describes the worker. It needs no webhook,
// so it is not for running.
func (o *routeOptions) workerConfig() (worker.Config, error) {
	cfg, _, err := o.describe()
	return cfg, err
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

// describe returns a configuration that [worker.New] accepts, and the settings
// of each of its routes.
func (o *routeOptions) describe() (worker.Config, routeSet, error) {
	cfg := o.config
	cfg.Brokers = o.brokers
	topics, err := o.sources.topics()
	if err = cmp.Or(err, o.sources.checkFile(), o.checkRequired(topics)); err != nil {
		return cfg, nil, err
	}
	if cfg.ClientOptions, err = o.options(); err != nil {
		return cfg, nil, err
	}
	var routes routeSet
	known := slices.Concat(topics, o.sources.order)
	for _, topic := range topics {
		r, err := newRoute(topic, o.sources)
		if err != nil {
			return cfg, nil, err
		}
		described, err := r.describe(known)
		if err != nil {
			return cfg, nil, r.explain(err)
		}
		routes, cfg.Routes = append(routes, r), append(cfg.Routes, described)
	}
	if _, err := worker.New(cfg); err != nil {
		return cfg, nil, routes.translate(err)
	}
	leftOut := slices.ContainsFunc(o.sources.order, func(topic string) bool { return !slices.Contains(topics, topic) })
	return cfg, routes, routes.checkNeeds(leftOut)
}

func (o *routeOptions) checkRequired(topics []string) error {
	err := missingFlags(len(o.brokers) > 0, o.config.Group != "" || o.config.Broadcast, len(topics) > 0)
	if err != nil && o.sources.path != "" {
		return fmt.Errorf("%w, as a flag, a variable or a key of %s", err, o.sources.path)
	}
	return err
}
