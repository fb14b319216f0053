package contestants

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/keyrail/keyrail/bench/internal/pass"
)

// postInLoop is the webhook's floor: goroutines that post a value of the same
// size again and again, with no Kafka.
func postInLoop(parent context.Context, spec pass.Spec, h *pass.Handler) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: spec.Concurrency, DisableCompression: true}}
	defer client.CloseIdleConnections()
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)

	value := make([]byte, spec.ValueBytes)
	var loops sync.WaitGroup
	for i := range spec.Concurrency {
		loops.Go(func() {
			for ctx.Err() == nil {
				if err := post(client, spec.URL, value); err != nil {
					fail(err)
					return
				}
				h.Finish(int32(i % spec.Partitions))
			}
		})
	}
	loops.Wait()
	return unlessStopped(parent, context.Cause(ctx))
}

func post(client *http.Client, url string, value []byte) error {
	resp, err := client.Post(url, "application/octet-stream", bytes.NewReader(value))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered %s", resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
