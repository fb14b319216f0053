package main

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/worker/workertest"
)

func TestEachKindIsSentAtItsOwnLimit(t *testing.T) {
	const users = 100
	workertest.Run(t, func(t *testing.T, cluster *workertest.Cluster) {
		cluster.CreateTopic(topic, 2)
		var workers []*workertest.Worker
		for _, c := range channels {
			workers = append(workers, cluster.Start(c.worker(func() {})))
		}
		began := time.Now()
		cluster.Publish(messages(users)...)
		for i, c := range channels {
			workers[i].Wait()
			sent := slices.DeleteFunc(workers[i].Results(), func(r workertest.Result) bool { return r.Outcome != workertest.Done })
			if len(sent) != users {
				t.Fatalf("%s: sent %d of %d", c.kind, len(sent), users)
			}
			for _, r := range sent {
				if kind, _ := r.Record.Header("kind"); string(kind) != c.kind {
					t.Errorf("%s: sent one of kind %s", c.kind, kind)
				}
			}
			if took, want := sent[users-1].Started.Sub(began).Seconds(), users/c.perSecond; took < 0.9*want || took > 1.2*want {
				t.Errorf("%s took %v s, and at its limit it takes %v", c.kind, took, want)
			}
		}
	})
}

func TestProgramRuns(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out, 2); err != nil || strings.Count(out.String(), ": sent 2 in") != len(channels) {
		t.Errorf("got %v after:\n%s", err, &out)
	}
}
