// Package bench finds the concurrency at which a handler's rate stops rising,
// and sizes a deployment from it. It runs real workers on an embedded broker.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/keyrail/keyrail/worker"
)

// Config describes a sweep.
type Config struct {
	Handler worker.Handler
	// Subject names the handler in the output.
	Subject string
	// Remote says that the work is done by a service that all pods would share.
	Remote bool
	// Value is the value of every record; nil means a small JSON object.
	Value []byte
	Keys  int

	MaxConcurrency int
	// Step is how long each concurrency is measured.
	Step    time.Duration
	Timeout time.Duration
	// TargetRate is the records per second to size for; zero means none.
	TargetRate int
	// Live says that the output is a terminal at least [Width] wide.
	Live bool
}

// Waiting returns a handler that waits for d and uses no CPU meanwhile.
func Waiting(d time.Duration) worker.Handler {
	return worker.HandlerFunc(func(ctx context.Context, _ *worker.Record) error { return sleep(ctx, d) })
}

// Run sweeps the concurrency and writes what it finds to out. It returns an
// error if it is interrupted, or if the handler fails at every concurrency tried.
func Run(ctx context.Context, out io.Writer, cfg Config) error {
	fmt.Fprintf(out, "keyrail bench: %s, %s, on an embedded broker\n\n", cfg.Subject, count(cfg.Keys, "key"))
	var s sweep
	for concurrency := s.next(cfg.MaxConcurrency); concurrency > 0; concurrency = s.next(cfg.MaxConcurrency) {
		line := startProgress(out, concurrency, cfg.Live)
		p, err := measure(ctx, cfg, concurrency, line.update)
		if ctx.Err() != nil {
			err = errors.New("the sweep was interrupted")
		}
		if err != nil {
			line.clear()
			return err
		}
		line.end(p)
		s = append(s, p)
	}

	knee, ok := s.knee()
	if !ok {
		p := s[0]
		return fmt.Errorf("%d of %d calls failed at concurrency 1, the last with: %w", p.failures, p.calls, p.lastErr)
	}
	drawChart(out, s, knee)
	advise(out, cfg, s, knee)
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
