//go:build integration && linux

package memory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// specVariable makes the test binary a worker process.
const specVariable = "KEYRAIL_MEMORY_WORKER"

// A spec is all that a worker process sets; every limit has its default.
type spec struct {
	Brokers      []string
	Group, Topic string
	Concurrency  int
	Retry        time.Duration // between attempts, of which there is no last
	CallTime     time.Duration
	Scheduled    bool
	Healed       bool // records that are stuck succeed
}

// The first byte of a value says what the handler does.
const (
	succeeds  = iota
	failsOnce // on its first attempt
	stuck     // fails unless the spec says Healed
	follows   // succeeds, and is checked to come in order; one key uses it
)

var errDeclined = errors.New("card declined")

// A status is a line of a worker process's output.
type status struct {
	worker.Stats
	OutOfOrder int64
}

// sum adds up a figure over the partitions.
func (s status) sum(figure func(worker.PartitionStats) int) (total int) {
	for _, r := range s.Routes {
		for _, p := range r.Partitions {
			total += figure(p)
		}
	}
	return total
}

func waitingKeys(p worker.PartitionStats) int { return p.WaitingKeys }
func heldRecords(p worker.PartitionStats) int { return p.HeldRecords }

func TestMain(m *testing.M) {
	if text, ok := os.LookupEnv(specVariable); ok {
		if err := runProgram(text); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func runProgram(text string) error {
	var s spec
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	var last, outOfOrder atomic.Int64
	handler := func(_ context.Context, r *worker.Record) error {
		time.Sleep(s.CallTime)
		switch plan := r.Value[0]; {
		case plan == failsOnce && r.Attempt == 1, plan == stuck && !s.Healed:
			return errDeclined
		case plan == follows && last.Swap(r.Offset) >= r.Offset:
			outOfOrder.Add(1)
		}
		return nil
	}
	w, err := worker.New(worker.Config{Brokers: s.Brokers, Group: s.Group, Routes: []worker.Route{{
		Topic:       s.Topic,
		Handler:     worker.HandlerFunc(handler),
		Concurrency: s.Concurrency,
		Scheduled:   s.Scheduled,
		Retry:       retrytopics.List(s.Retry).WithLimit(retrytopics.Forever),
	}}})
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends when the test is gone
		stop()
	}()
	go func() {
		out := json.NewEncoder(os.Stdout)
		for range time.Tick(50 * time.Millisecond) {
			if out.Encode(status{w.Stats(), outOfOrder.Load()}) != nil {
				return
			}
		}
	}()
	return w.Run(ctx)
}
