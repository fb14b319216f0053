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
