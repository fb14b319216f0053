package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest"
)

func TestOnlyTheUnpaidOrderIsCancelled(t *testing.T) {
	workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
		var out strings.Builder
		deadline := time.Now().Add(10 * time.Minute).Format(time.TimeOnly)
		c.Publish(events(10 * time.Minute)...)
		w := c.Start(worker.Config{Routes: []worker.Route{route(&out, func() {})}})
		time.Sleep(time.Minute)
		w.Crash()
		w.Restart()
		w.ExpectOrder("order-1", "placed", "paid", "deadline")
		w.ExpectOrder("order-2", "placed", "deadline")
		for _, line := range []string{"order-1 kept", "order-2 cancelled", "order-3 kept"} {
			if !strings.Contains(out.String(), deadline+" "+line) {
				t.Errorf("no %q at %s in:\n%s", line, deadline, &out)
			}
		}
	})
}

func TestProgramRuns(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out, 100*time.Millisecond); err != nil || !strings.Contains(out.String(), "order-2 cancelled") {
		t.Errorf("got %v after:\n%s", err, &out)
	}
}
