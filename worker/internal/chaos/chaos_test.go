//go:build integration && unix

// Package chaos runs groups of worker processes on a three-node Kafka while
// workers, networks and brokers fail at random, and then checks every call
// against the promises. "make chaos" and "make chaos-short" run it.
// [TestOperators] needs only one broker, and is part of "make test-integration".
package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/keyrail/keyrail/worker"
)

var (
	leastRecords = flag.Int("records", 20_000, "least records for each group")
	leastFaults  = flag.Int("faults", 0, "least faults for each group, which also meets each kind once")
	rate         = flag.Int("rate", 1000, "records a second for each group")
	seed         = flag.Uint64("seed", rand.Uint64(), "decides the records and the order of the faults")
)

// patience bounds each wait. Only a failing run uses it up.
const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	if spec, ok := os.LookupEnv(specVariable); ok {
		if err := runProgram(spec); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func TestChaos(t *testing.T) {
	t.Logf("-seed=%d", *seed)
	streams := uint64(0)
	random := func() *rand.Rand {
		streams++
		return rand.New(rand.NewPCG(*seed, streams))
	}
	c := connect(t)
	groups := []*group{
		c.newGroup(t, "cooperative", spec{Balancer: worker.BalanceCooperative}),
		c.newGroup(t, "server-side", spec{Balancer: worker.BalanceServerSide}),
	}

	// The first error ends the run. Traffic flows until the last fault is over.
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	run := func(wg *sync.WaitGroup, task func(*rand.Rand) error) {
		r := random()
		wg.Go(func() {
			if err := task(r); err != nil {
				fail(err)
			}
		})
	}
	var producers, faults sync.WaitGroup
	calm := make(chan struct{})
	began := time.Now()
	enough := func() bool {
		for _, g := range groups {
			if g.produced.Load() < int64(*leastRecords) || g.history.faultCount() < *leastFaults {
				return false
			}
		}
		return true
	}
	for _, g := range groups {
		run(&producers, func(r *rand.Rand) error { return g.produce(ctx, r, newRecord, calm) })
		run(&faults, func(r *rand.Rand) error { return g.torment(ctx, r, enough) })
	}
	run(&faults, func(r *rand.Rand) error { return c.torment(ctx, r, groups, enough) })
	faults.Wait()
	close(calm)
	producers.Wait()
	if err := context.Cause(ctx); err != nil {
		t.Fatal(err)
	}
	t.Logf("the faults took %v", time.Since(began).Round(time.Second))

	for _, g := range groups {
		t.Run(g.protocol, func(t *testing.T) {
			if err := g.finish(ctx); err != nil {
				t.Fatal(err)
			}
			source, err := c.read(ctx, g.names.Source)
			must(t, "read the source", err)
			letters, err := c.read(ctx, g.names.DLQ())
			must(t, "read the dead letters", err)
			if n := int(g.produced.Load()); len(source) != n {
				t.Errorf("the source has %d records, and %d were produced", len(source), n)
			}
			report, err := g.history.audit(t, g.names.Source, source, letters)
			t.Log(report)
			if err != nil {
				t.Errorf("broken promises:\n%v", err)
			}
		})
	}
}

func must(t *testing.T, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}

// await returns once happened does, or with an error when patience runs out.
func await(ctx context.Context, what string, happened func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("waited %v for %s", patience, what))
	defer cancel()
	for !happened() {
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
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
