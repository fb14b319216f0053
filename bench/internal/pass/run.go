package pass

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var errStoppedEarly = errors.New("the consumer stopped before the window closed")

// Run runs consume until spec's window has closed, and waits for it to stop.
func Run(parent context.Context, spec Spec, consume Consumer) (Result, error) {
	ctx, stop := context.WithCancelCause(parent)
	h := newHandler(spec)
	stopped := make(chan error, 1)
	go func() {
		err := consume(ctx, spec, h)
		stop(errStoppedEarly)
		stopped <- err
	}()

	result, err := measure(ctx, spec, h)
	stop(nil)
	if consumeErr := <-stopped; consumeErr != nil {
		return Result{}, consumeErr
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	result.Calls = h.calls
	return result, err
}

func measure(ctx context.Context, spec Spec, h *Handler) (result Result, err error) {
	if err := warmUp(ctx, spec.Window, h); err != nil {
		return Result{}, fmt.Errorf("warm up: %w", err)
	}
	finishProfiles, err := startProfiles(spec)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, finishProfiles()) }()

	if result.Open, err = read(h); err != nil {
		return Result{}, err
	}
	end := h.drained
	if spec.Idle {
		end = nil
	}
	if err := wait(ctx, spec.Limit, end); err != nil {
		return Result{}, err
	}
	if result.Close, err = read(h); err != nil {
		return Result{}, err
	}
	result.PeakRSS, err = peakRSS()
	return result, err
}

func warmUp(ctx context.Context, w Window, h *Handler) error {
	if w.Idle {
		select {
		case <-h.drained:
		case <-ctx.Done():
		}
		return wait(ctx, w.WarmTime, nil)
	}
	var first time.Time
	for {
		if n := h.counts().Finished; n > 0 {
			if first.IsZero() {
				first = time.Now()
			}
			if n >= w.WarmRecords || time.Since(first) >= w.WarmTime {
				return nil
			}
		}
		if err := wait(ctx, time.Millisecond, nil); err != nil {
			return err
		}
	}
}

func wait(ctx context.Context, d time.Duration, sooner <-chan struct{}) error {
	select {
	case <-time.After(d):
	case <-sooner:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
