package kafka

import (
	"context"
	"time"
)

const liveInterval = 100 * time.Millisecond

// whileLive returns a context that also ends once a share's state is dropped.
//
// A worker that was cut off would otherwise send its writes when the network is
// back. They are aborted, but behind the end that the next owner has listed, and
// so show as lag on an idle side topic.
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
