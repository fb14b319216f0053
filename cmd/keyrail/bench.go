package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/bench"
	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/handlers/webhook"
)

const (
	maxBenchConcurrency = 16_384
	maxBenchKeys        = 10_000_000
	maxBenchRate        = 1_000_000_000
	maxBenchValue       = 64 << 10
	minBenchStep        = 10 * time.Millisecond
)

type benchOptions struct {
	config      bench.Config
	handlerTime time.Duration
	webhook     string
	valueFile   string
}

func newBenchCommand() *cobra.Command {
	var o benchOptions
	cmd := &cobra.Command{
		Use:   "bench (--handler-time TIME | --webhook URL)",
		Short: "Find the concurrency, pods and partitions that a handler needs",
		Long: `Bench runs a worker on generated records, and doubles its concurrency until the
rate stops rising. It names the knee, which is the least concurrency that comes
near the best rate, and the pods and partitions that a target rate needs.

The broker is embedded, so no real topic or group is touched. A webhook gets
real requests, as many as it will take: give it a test instance.`,
		Example: "  keyrail bench --handler-time 35ms --target-rate 8000\n" +
			"  keyrail bench --webhook http://localhost:8080/events --value-file order.json",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.DurationVar(&o.handlerTime, "handler-time", 0, "stand in for a handler that waits this long, such as 35ms")
	f.StringVar(&o.webhook, "webhook", "", "post the records to your own service at this `URL`")
	f.IntVar(&o.config.TargetRate, "target-rate", 0, "`records` per second to size a deployment for")
	f.IntVar(&o.config.MaxConcurrency, "max-concurrency", 1024, "highest concurrency to try")
	f.IntVar(&o.config.Keys, "keys", 10_000, "different keys among the records")
	f.StringVar(&o.valueFile, "value-file", "", "`file` that holds each record's value (default a small JSON object)")
	f.DurationVar(&o.config.Step, "step", time.Second, "how long to measure each concurrency")
	f.DurationVar(&o.config.Timeout, "timeout", 10*time.Second, "longest that a call may take")
	return cmd
}

func (o *benchOptions) check() error {
	switch cfg := o.config; {
	case o.handlerTime < 0:
		return fmt.Errorf("--handler-time is %v: use a positive time, such as 35ms", o.handlerTime)
	case o.handlerTime == 0 && o.webhook == "":
		return errors.New("missing a positive --handler-time, such as 35ms, or --webhook URL")
	case o.handlerTime > 0 && o.webhook != "":
		return errors.New("--handler-time and --webhook are both given: use one")
	case cfg.TargetRate < 0 || cfg.TargetRate > maxBenchRate:
		return fmt.Errorf("--target-rate is %d: use 1 to %d", cfg.TargetRate, maxBenchRate)
	case cfg.MaxConcurrency < 1 || cfg.MaxConcurrency > maxBenchConcurrency:
		return fmt.Errorf("--max-concurrency is %d: use 1 to %d", cfg.MaxConcurrency, maxBenchConcurrency)
	case cfg.Keys < 1 || cfg.Keys > maxBenchKeys:
		return fmt.Errorf("--keys is %d: use 1 to %d", cfg.Keys, maxBenchKeys)
	case cfg.Step < minBenchStep:
		return fmt.Errorf("--step is %v: use %v or more", cfg.Step, minBenchStep)
	case cfg.Timeout <= 0:
		return fmt.Errorf("--timeout is %v: use a positive time, such as 30s", cfg.Timeout)
	case cfg.Timeout <= o.handlerTime:
		return fmt.Errorf("--handler-time is %v, so every call would time out: raise --timeout from %v", o.handlerTime, cfg.Timeout)
	}
	return nil
}

func (o *benchOptions) run(ctx context.Context, stdout io.Writer) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	cfg := o.config
	cfg.Handler, cfg.Subject = bench.Waiting(o.handlerTime), fmt.Sprintf("a handler that waits %v", o.handlerTime)
	if o.webhook != "" {
		if cfg.Handler, err = webhook.New(webhook.Config{URL: o.webhook}); err != nil {
			return err
		}
		cfg.Subject, cfg.Remote = "your webhook", true
	}
	if o.valueFile != "" {
		if cfg.Value, err = readValue(o.valueFile); err != nil {
			return fmt.Errorf("--value-file: %w", err)
		}
	}
	cfg.Live = show.IsTerminal(stdout, bench.Width)
	return failed(bench.Run(ctx, stdout, cfg))
}

func readValue(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	value, err := io.ReadAll(io.LimitReader(f, maxBenchValue+1))
	if len(value) > maxBenchValue {
		return nil, fmt.Errorf("%s is larger than %d KiB: use a smaller value", path, maxBenchValue>>10)
	}
	return value, err
}
