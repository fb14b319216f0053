package pass

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

// serially handles the backlog of partition 0, retrying at once.
func serially(ctx context.Context, spec Spec, h *Handler) error {
	value := make([]byte, 8)
	for record := int64(0); record < spec.Backlog[0] && ctx.Err() == nil; record++ {
		PutNumber(value, record)
		if h.Handle(0, value, 1) != nil {
			if err := h.Handle(0, value, 2); err != nil {
				return err
			}
		}
	}
	<-ctx.Done()
	return nil
}

func TestWindows(t *testing.T) {
	const call = 10 * time.Millisecond
	for name, test := range map[string]struct {
		window      Window
		open, close int64
	}{
		"to the last record": {Window{WarmRecords: 20, WarmTime: time.Hour, Limit: time.Hour}, 20, 100},
		"a stretch":          {Window{WarmRecords: math.MaxInt64, WarmTime: 10*call + call/2, Limit: 30 * call}, 11, 41},
		"idle":               {Window{Idle: true, WarmTime: call, Limit: call}, 100, 100},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, err := Run(t.Context(), Spec{Partitions: 2, Backlog: []int64{100, 0}, Handling: Handling{Sleep: call}, Window: test.window}, serially)
			if err != nil || r.Open.Finished != test.open || r.Close.Finished != test.close {
				t.Errorf("%s: records %d to %d, error %v; want %d to %d", name, r.Open.Finished, r.Close.Finished, err, test.open, test.close)
			}
			if r.Close.Slept != time.Duration(r.Close.Sleeps)*call || r.PeakRSS == 0 {
				t.Errorf("%s: %d sleeps took %v, in %d bytes", name, r.Close.Sleeps, r.Close.Slept, r.PeakRSS)
			}
		})
	}
}

func TestTheAskedShareFailsOnce(t *testing.T) {
	r, err := Run(t.Context(), Spec{
		Partitions: 1, Backlog: []int64{20_000}, Handling: Handling{FailShare: 0.1, LogCalls: true}, Window: Window{Limit: time.Hour},
	}, serially)
	if retries := len(r.Calls) - 20_000; err != nil || retries < 1900 || retries > 2100 {
		t.Errorf("%d retries, error %v; want about 2000", retries, err)
	}
}

func TestAConsumerThatStopsIsAnError(t *testing.T) {
	refused := errors.New("refused")
	for returned, want := range map[error]error{refused: refused, nil: errStoppedEarly} {
		_, err := Run(t.Context(), Spec{Partitions: 1}, func(context.Context, Spec, *Handler) error { return returned })
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
