package worker_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func soundConfig() worker.Config {
	return worker.Config{
		Brokers: []string{"127.0.0.1:1"},
		Group:   "billing",
		Routes: []worker.Route{{
			Topic:   "orders",
			Handler: worker.HandlerFunc(func(context.Context, *worker.Record) error { return nil }),
		}},
		ClientOptions: []kgo.Opt{kgo.ClientID("billing")},
	}
}

func TestNewNamesTheFieldAtFault(t *testing.T) {
	type (
		config = worker.Config
		route  = worker.Route
	)
	also := func(topic string) func(*config, *route) {
		return func(c *config, r *route) { c.Routes = append(c.Routes, route{Topic: topic, Handler: r.Handler}) }
	}
	for want, spoil := range map[string]func(*config, *route){
		"Config.Brokers":               func(c *config, _ *route) { c.Brokers = nil },
		"Config.Group":                 func(c *config, _ *route) { c.Group = " " },
		"Config.Routes is empty":       func(c *config, _ *route) { c.Routes = nil },
		`topic "orders" twice`:         also("orders"),
		`a side topic of "orders"`:     also("billing.orders.hold"),
		"Config.Balancer is 7":         func(c *config, _ *route) { c.Balancer = 7 },
		"SessionTimeout is 45ns":       func(c *config, _ *route) { c.SessionTimeout = 45 },
		"DrainTimeout is -1s":          func(c *config, _ *route) { c.DrainTimeout = -time.Second },
		"MaxBufferedBytes is -1":       func(c *config, _ *route) { c.MaxBufferedBytes = -1 },
		"MaxRecordBytes is 1073741824": func(c *config, _ *route) { c.MaxRecordBytes = 1 << 30 },
		"ClientOptions[0] is for":      func(c *config, _ *route) { c.ClientOptions[0] = kgo.ConsumerGroup("other") },
		"named after the group":        func(c *config, _ *route) { c.Group = "my billing" },
		"Routes[0].Topic":              func(_ *config, r *route) { r.Topic = "orders " },
		"Routes[0].Handler":            func(_ *config, r *route) { r.Handler = worker.HandlerFunc(nil) },
		"Concurrency is -1":            func(_ *config, r *route) { r.Concurrency = -1 },
		"Timeout is 30ns":              func(_ *config, r *route) { r.Timeout = 30 },
		"Retry has a delay of 0s":      func(_ *config, r *route) { r.Retry = retrytopics.List(0) },
		"SkipFailed":                   func(_ *config, r *route) { r.SkipFailed = true },
		"Fuse.Ratio is NaN":            func(_ *config, r *route) { r.Fuse = worker.Fuse{DeadLetters: 1, Ratio: math.NaN()} },
		"Fuse.DeadLetters is zero":     func(_ *config, r *route) { r.Fuse.Ratio = 0.5 },

		"both nil or both set": func(_ *config, r *route) {
			r.Batch.Handler = worker.BatchHandlerFunc(func(context.Context, []*worker.Record) error { return nil })
		},
		"Handler and Batch.Handler":    func(_ *config, r *route) { r.Handler, r.Batch.Handler = nil, worker.BatchHandlerFunc(nil) },
		"Batch.Size is 2001":           func(_ *config, r *route) { r.Batch.Size = 2001 },
		"Batch.Wait is -1s":            func(_ *config, r *route) { r.Batch.Wait = -time.Second },
		"a Wait but no Handler":        func(_ *config, r *route) { r.Batch.Wait = time.Second },
		"Priority is 10":               func(c *config, r *route) { c.SharedConcurrency, r.Priority = 8, 10 },
		"set Config.SharedConcurrency": func(_ *config, r *route) { r.Priority = 1 },
		"not the route's Concurrency":  func(_ *config, r *route) { r.Priority, r.Concurrency = 1, 4 },
		"a Concurrency of its own":     func(c *config, r *route) { c.SharedConcurrency, r.Concurrency = 8, 4 },
		"SharedConcurrency is -1":      func(c *config, r *route) { c.SharedConcurrency, r.Priority = -1, 1 },
		"PerSecond is -1":              func(_ *config, r *route) { r.RateLimit.PerSecond = -1 },
		"PerSecond is NaN":             func(_ *config, r *route) { r.RateLimit.PerSecond = math.NaN() },
		"MaxAge is 60ns":               func(_ *config, r *route) { r.MaxAge = 60 },
		"Delay is -1s":                 func(_ *config, r *route) { r.Delay = -time.Second },
		"Horizon is 30ns":              func(_ *config, r *route) { r.Horizon = 30 },
		"Outputs has an unfit topic":   func(_ *config, r *route) { r.Outputs = []string{"a/b"} },
		"do not write to it":           func(_ *config, r *route) { r.Outputs = []string{"billing.orders.dlq"} },
		"or Config.Broadcast":          func(c *config, r *route) { c.Broadcast, r.Scheduled = true, true },
		"WholeGroup need a group": func(c *config, r *route) {
			c.Broadcast, r.RateLimit = true, worker.RateLimit{PerSecond: 1, WholeGroup: true}
		},
		"AtMostOnce calls a record once": func(_ *config, r *route) { r.AtMostOnce, r.Retry = true, retrytopics.List(time.Second) },
		"use AllSideTopics":              func(_ *config, r *route) { r.Scheduled, r.SideTopics = true, worker.DeadLetterOnly },
		"OrderKey or OrderNone":          func(_ *config, r *route) { r.AllowDefer, r.Order = true, worker.OrderPartition },
		"Delay reads the source late":    func(_ *config, r *route) { r.Scheduled, r.Delay = true, time.Second },
	} {
		cfg := soundConfig()
		spoil(&cfg, &cfg.Routes[0])
		if _, err := worker.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error that mentions %q, got: %v", want, err)
		}
	}
}

func TestWorkerRunsOnce(t *testing.T) {
	w, err := worker.New(soundConfig())
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := w.Run(ctx); err != nil {
		t.Errorf("a worker that is stopped while it starts returned: %v", err)
	}
	if err := w.Run(ctx); err == nil {
		t.Error("a second Run was not refused")
	}
}

func TestControlsRefuseWhatTheyCannotDo(t *testing.T) {
	cfg := soundConfig()
	cfg.SharedConcurrency, cfg.Routes[0].Priority = 8, 1
	w, err := worker.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	for want, err := range map[string]error{
		`no route for topic "odrers"`:  w.Pause("odrers"),
		`no route for topic "":`:       w.Resume(""),
		`no route for topic "refunds"`: w.SetConcurrency("refunds", 1),
		"use 1 or more":                w.SetConcurrency("orders", 0),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error that mentions %q, got: %v", want, err)
		}
	}
}
