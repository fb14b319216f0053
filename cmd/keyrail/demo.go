package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/demo"
	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/handlers/webhook"
)

const maxDemoOrders = 100_000

type demoOptions struct {
	config  demo.Config
	webhook string
}

func newDemoCommand() *cobra.Command {
	var o demoOptions
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch key order survive retries, on an embedded broker",
		Long: `Demo starts a broker in memory, produces order events and runs a worker whose
handler fails on some of them. It follows one key through the retry and hold
topics, then checks the worker's promises against the calls that were made.

It exits 0 if every event finished, some succeeded and every promise held.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&o.webhook, "webhook", "", "post the events to your own service at this `URL`")
	f.IntVar(&o.config.Orders, "orders", 1000, "orders to produce, with four events each")
	f.DurationVar(&o.config.TimeLimit, "time-limit", 12*time.Second, "stop after this long, finished or not")
	return cmd
}

func (o *demoOptions) run(ctx context.Context, stdout io.Writer) (err error) {
	cfg := o.config
	switch {
	case cfg.Orders < 1 || cfg.Orders > maxDemoOrders:
		return fmt.Errorf("--orders is %d: use 1 to %d", cfg.Orders, maxDemoOrders)
	case cfg.TimeLimit <= 0:
		return fmt.Errorf("--time-limit is %v: use a positive time, such as 1m", cfg.TimeLimit)
	}
	if o.webhook != "" {
		if cfg.Webhook, err = webhook.New(webhook.Config{URL: o.webhook}); err != nil {
			return err
		}
	}
	cfg.Live = show.IsTerminal(stdout, demo.Width)
	return failed(demo.Run(ctx, stdout, cfg))
}
