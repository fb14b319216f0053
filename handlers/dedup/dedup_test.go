package dedup_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyrail/keyrail/handlers/dedup"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/publish"
	"github.com/keyrail/keyrail/worker/workertest"
)

func record(offset int64) *worker.Record {
	return &worker.Record{Topic: "orders", Offset: offset, Timestamp: time.UnixMilli(1_700_000_000_000)}
}

func newMemory(t *testing.T, cfg dedup.MemoryConfig) dedup.Store {
	store, err := dedup.NewMemory(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// expect passes r through dedup to a handler that returns result.
func expect(t *testing.T, cfg dedup.Config, r *worker.Record, result, want error) {
	t.Helper()
	called := false
	h, err := dedup.Wrap(cfg, worker.HandlerFunc(func(context.Context, *worker.Record) error {
		called = true
		return result
	}))
	if err != nil {
		t.Fatal(err)
	}
	if err := workertest.Call(t, worker.Route{Handler: h}, r).Err; !errors.Is(err, want) || called != errors.Is(result, want) {
		t.Fatalf("got %v, want %v; handler called: %v", err, want, called)
	}
}

func TestKeyIsVersion1(t *testing.T) {
	if got := dedup.KeyOf("billing", record(1)).String(); got != "c6f097822ed4a71a0a69619aea6b96a1" {
		t.Errorf("got %s: stores hold keys of the old form", got)
	}
}

func TestOnlySuccessIsMarkedAndOnlyForItsGroup(t *testing.T) {
	cfg, failure := dedup.Config{Group: "billing", Store: newMemory(t, dedup.MemoryConfig{})}, errors.New("failed")
	expect(t, cfg, record(1), failure, failure)
	expect(t, cfg, record(1), nil, nil)
	expect(t, cfg, record(1), nil, worker.ErrSkipped)
	cfg.Group = "shipping"
	expect(t, cfg, record(1), nil, nil)
}

func TestResendsAndRepeatsAfterACrashAreSkipped(t *testing.T) {
	workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
		h, err := dedup.Wrap(dedup.Config{Group: "billing", Store: newMemory(t, dedup.MemoryConfig{})},
			worker.HandlerFunc(func(context.Context, *worker.Record) error { return nil }))
		if err != nil {
			t.Fatal(err)
		}
		w := c.Start(worker.Config{Routes: []worker.Route{{Topic: "orders", Handler: h}}})
		resent := publish.Record{Topic: "orders", Key: []byte("a"), Value: []byte("1"), ID: "inv-1"}
		c.Publish(resent, resent)
		w.WaitResults(2)
		w.Crash()
		c.Send("orders", "a", "2")
		w.Restart()
		w.ExpectOrder("a", "1", "2")
		if skipped := w.Stats().Skipped; skipped != 2 {
			t.Errorf("the second worker skipped %d records", skipped)
		}
	})
}

func TestMemoryForgetsTheOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := dedup.Config{Group: "billing", Store: newMemory(t, dedup.MemoryConfig{Retention: time.Hour, MaxIDs: 2})}
		for offset := range int64(3) {
			expect(t, cfg, record(offset), nil, nil)
		}
		expect(t, cfg, record(1), nil, dedup.ErrDuplicate)
		expect(t, cfg, record(0), nil, nil)
		time.Sleep(time.Hour - time.Nanosecond)
		expect(t, cfg, record(2), nil, dedup.ErrDuplicate)
		time.Sleep(time.Nanosecond)
		expect(t, cfg, record(2), nil, nil)
	})
}

type brokenStore struct{ read, write error }

func (s brokenStore) Seen(context.Context, dedup.Key) (bool, error) { return false, s.read }
func (s brokenStore) Mark(context.Context, dedup.Key) error         { return s.write }

func TestBrokenStore(t *testing.T) {
	var log strings.Builder
	cfg := dedup.Config{Group: "billing", Store: brokenStore{read: errors.New("down")}, Logger: slog.New(slog.NewTextHandler(&log, nil))}
	expect(t, cfg, record(1), nil, worker.ErrUnavailable)
	cfg.Store = brokenStore{write: errors.New("out of memory")}
	expect(t, cfg, record(1), nil, nil)
	if !strings.Contains(log.String(), "out of memory") {
		t.Errorf("the failed mark is not in the log: %q", &log)
	}
}

func TestGroupIsRequired(t *testing.T) {
	if _, err := dedup.Wrap(dedup.Config{Store: brokenStore{}}, nil); err == nil || !strings.Contains(err.Error(), "Config.Group") {
		t.Errorf("got %v", err)
	}
}
