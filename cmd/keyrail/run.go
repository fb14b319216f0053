package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/worker"
)

type runOptions struct {
	routeOptions
	listen string
	pprof  bool
	log    logOptions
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

Each flag is also a variable, such as KEYRAIL_SESSION_TIMEOUT, and a key of the
--config file, which can have several routes. A flag wins over a variable, and a
variable over the file. 'keyrail config check' shows the result.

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
	o.routeOptions.addFlags(cmd)
	cmd.Flags().StringVar(&o.listen, "listen", "", "`HOST:PORT` on which to serve /metrics, /livez and /readyz")
	cmd.Flags().BoolVar(&o.pprof, "pprof", false, "also serve Go's profiles under /debug/pprof/ on --listen")
	o.log.addFlags(cmd)
}

// runnableConfig is [routeOptions.workerConfig] with handlers that can be called.
// It reads the files that the settings name, but opens no connection. The caller
// closes the routes.
func (o *runOptions) runnableConfig(log *slog.Logger) (worker.Config, routeSet, error) {
	cfg, routes, err := o.describe()
	if err != nil {
		return cfg, nil, err
	}
	if o.listen != "" && checkHostPort(o.listen) != nil {
		return cfg, nil, fmt.Errorf("--listen is %q: use HOST:PORT or :PORT, such as :9464", o.listen)
	}
	if o.pprof && o.listen == "" {
		return cfg, nil, errors.New("--pprof needs --listen")
	}
	cfg.Logger = log
	for i, r := range routes {
		if cfg.Routes[i].Handler, err = r.handler.open(&cfg); err != nil {
			routes.close()
			return cfg, nil, r.explain(err)
		}
	}
	return cfg, routes, nil
}

// warnings tells of settings that are valid, but likely mistakes.
func (o *runOptions) warnings(routes routeSet) []string {
	warnings := slices.Clone(o.sources.warnings)
	for _, r := range routes {
		warnings = append(warnings, r.warnings()...)
	}
	return slices.Compact(warnings)
}

func (o *runOptions) run(ctx context.Context, stdout, stderr io.Writer) error {
	log := o.log.logger(stderr)
	tracing := startTelemetry(log)
	defer tracing.flush()
	o.config.TracerProvider, o.config.Propagator = tracing.provider, tracing.propagator
	cfg, routes, err := o.runnableConfig(log)
	if err != nil {
		return err
	}
	defer routes.close()
	for _, warning := range o.warnings(routes) {
		cfg.Logger.Warn(warning)
	}
	registry := newRegistry()
	if o.listen != "" {
		cfg.Registerer = registry
	}
	w, err := worker.New(cfg)
	if err != nil {
		return err
	}

	waiting, endWait := notJoined(cfg.Group)
	if o.listen != "" {
		server, err := listen(o.listen, o.pprof, w, prometheus.Gatherers{registry, waiting}, cfg.Logger)
		if err != nil {
			return failed(err)
		}
		defer server.Close()
	}
	defer context.AfterFunc(ctx, func() {
		cfg.Logger.Info("stopping: running calls may finish; a second signal exits at once")
	})()
	if err := o.probe(ctx); err != nil {
		return err
	}
	routes.awaitWebhooks(ctx, cfg.Logger)
	endWait()
	if err := w.Run(ctx); err != nil {
		return failed(err)
	}
	c := w.Stats().Counts
	if o.log.json { // a pod's log has both streams
		log.Info("stopped", "succeeded", c.Succeeded, "retried", c.Retried, "held", c.Held,
			"dead_lettered", c.DeadLettered, "skipped", c.Skipped, "shed", c.Shed, "scheduled", c.Scheduled)
		return nil
	}
	fmt.Fprintf(stdout, "keyrail stopped: %d succeeded, %d retried, %d held, %d dead-lettered, %d skipped, %d shed, %d scheduled\n",
		c.Succeeded, c.Retried, c.Held, c.DeadLettered, c.Skipped, c.Shed, c.Scheduled)
	return nil
}
