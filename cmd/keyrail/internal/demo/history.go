package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// A moment is a call that ended or a copy that was written to a side topic.
type moment struct {
	at        time.Time
	event     event
	partition int32
	attempt   int    // of a call; for a copy, the attempts spent before it
	err       error  // of a call
	copiedTo  string // empty for a call
}

func (m moment) handled() bool { return m.copiedTo == "" && m.err == nil }

// A history is what the handler and the side reader saw. It is read only once
// both have stopped.
type history struct {
	ledger *promises.Ledger

	mu      sync.Mutex
	moments []moment
}

func newHistory(route worker.Route) *history { return &history{ledger: promises.NewLedger(route)} }

// watch returns a handler that calls next and notes each call.
func (h *history) watch(next worker.Handler) worker.Handler {
	return h.ledger.Watch(worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
		result := next.Handle(ctx, r)
		if err := h.note(r.Value, moment{at: time.Now(), partition: r.Partition, attempt: r.Attempt, err: result}); err != nil {
			return worker.Permanent(err)
		}
		return result
	}))
}

// note adds m, which happened to the event in value.
func (h *history) note(value []byte, m moment) error {
	if err := json.Unmarshal(value, &m.event); err != nil {
		return fmt.Errorf("decode an event: %w", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.moments = append(h.moments, m)
	return nil
}

// safeText returns err as the worker would log it, on one printable line.
func safeText(err error) string {
	var private slog.LogValuer
	if errors.As(err, &private) {
		return retrytopics.ErrorText(private.LogValue().String())
	}
	return retrytopics.ErrorText(err.Error())
}
