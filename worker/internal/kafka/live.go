package kafka

import (
	"context"
	"time"
)

const liveInterval = 100 * time.Millisecond

// whileLive returns a context that also ends once a share's state is dropped.
//
// A worker that was cut off would otherwise send its writes when the network is
// back. They can only be aborted, and hold up the next owner's reads until then.
func whileLive(ctx context.Context, shares []*share, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	go func() {
		for Sleep(ctx, liveInterval) {
			if !allLive(shares) {
				cancel()
			}
		}
	}()
	return ctx, cancel
}
