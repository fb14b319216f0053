package contestants

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keyrail/keyrail/bench/internal/pass"
	"github.com/keyrail/keyrail/handlers/webhook"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

const batchWait = 5 * time.Millisecond

func consumeKeyrail(ctx context.Context, spec pass.Spec, h *pass.Handler) error {
	if spec.BatchSize == 0 {
		return consumeOneByOne(ctx, spec, h)
	}
	handle := worker.BatchHandlerFunc(func(_ context.Context, records []*worker.Record) error {
		h.Work(records[0].Partition)
		for _, r := range records {
			h.Finish(r.Partition)
		}
		return nil
	})
	return runRoute(ctx, spec, worker.Route{Batch: worker.Batch{Handler: handle, Size: spec.BatchSize, Wait: batchWait}})
}

// consumeOneByOne is keyrail without batches, whatever spec says.
func consumeOneByOne(ctx context.Context, spec pass.Spec, h *pass.Handler) error {
	handle := worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
		return h.Handle(r.Partition, r.Value, r.Attempt)
	})
	if spec.URL != "" {
		post, err := webhook.New(webhook.Config{URL: spec.URL})
		if err != nil {
			return err
		}
		handle = func(ctx context.Context, r *worker.Record) error {
			err := post.Handle(ctx, r)
			if err == nil {
				h.Finish(r.Partition)
			}
			return err
		}
	}
	return runRoute(ctx, spec, worker.Route{Handler: handle})
}

// runRoute runs a worker with metrics on, and at its defaults but for spec.
func runRoute(ctx context.Context, spec pass.Spec, route worker.Route) error {
	route.Topic, route.Concurrency = spec.Topic, spec.Concurrency
	if spec.RetryDelay != 0 {
		route.Retry = retrytopics.List(spec.RetryDelay).WithJitter(0)
	}
	if route.Scheduled = spec.Scheduled; !spec.Scheduled {
		route.Delay = spec.Delay
	}
	cfg := worker.Config{
		Brokers:    spec.Brokers,
		Group:      spec.Group,
		Routes:     []worker.Route{route},
		Registerer: prometheus.NewRegistry(),
		Logger:     slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}
	if spec.UrgentTopic != "" {
		cfg.SharedConcurrency, route.Concurrency = route.Concurrency, 0
		urgent := route
		urgent.Topic, urgent.Priority = spec.UrgentTopic, 9
		cfg.Routes = []worker.Route{route, urgent}
	}
	w, err := worker.New(cfg)
	if err != nil {
		return err
	}
	return w.Run(ctx)
}
