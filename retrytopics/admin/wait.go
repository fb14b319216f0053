package admin

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// persist calls try until its error is not one that Kafka calls retriable, or
// patience runs out.
func persist(ctx context.Context, patience time.Duration, try func() error) error {
	for deadline := time.Now().Add(patience); ; {
		if err := try(); !kerr.IsRetriable(err) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// poll calls look until it is done or fails, or ctx ends. It rests for at least
// as long as a look takes, so that a large backlog is not read without pause.
func poll(ctx context.Context, look func() (done bool, err error)) error {
	for {
		began := time.Now()
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(200*time.Millisecond, time.Since(began))):
		}
	}
}
