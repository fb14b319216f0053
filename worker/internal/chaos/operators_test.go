//go:build integration && unix

package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/worker"
)

var (
	rounds        = flag.Int("rounds", 1, "rounds of faults, each with a pause and a drain, for TestOperators")
	failing       = flag.Duration("failing", 0, "least time for which a round's records fail for good, for TestOperators")
	bufferedBytes = flag.Int("buffered-bytes", 0, "the workers' memory budget, for TestOperators")
	largeBytes    = flag.Int("large-bytes", 0, "the most that one value in ten is padded by, for TestOperators")
)

// operators tend a group that parks its keys.
type operators struct {
	*group
	route admin.Route
	// mended means that new records still fail, but none for good: parked keys stop a drain.
	mended atomic.Bool
	stills []still
}

// A still is a time for which a pause or a drain has said that only replays run.
type still struct {
	from, to instant
	drained  map[int32]offsets.Commit // of the source, if it was a drain
}

// TestOperators replays, skips, pauses, resumes and drains under traffic, while
// workers and replays are killed.
func TestOperators(t *testing.T) {
	t.Logf("-seed=%d", *seed)
	brokers := os.Getenv("KEYRAIL_TEST_BROKERS")
	if brokers == "" {
		t.Fatal("set KEYRAIL_TEST_BROKERS, or run make test-integration")
	}
	c := connectTo(t, brokers, t.ArtifactDir())
	balancer := []worker.Balancer{worker.BalanceCooperative, worker.BalanceServerSide}[*seed%2]
	g := c.newGroup(t, "operated", spec{Balancer: balancer, Park: true, MaxBufferedBytes: *bufferedBytes})
	o := &operators{group: g, route: admin.Route{Client: c.client, Names: g.names}}

	tasks, ctx := errgroup.WithContext(t.Context())
	calm := make(chan struct{})
	tasks.Go(func() error { return g.produce(ctx, rand.New(rand.NewPCG(*seed, 0)), o.newRecord, calm) })
	tasks.Go(func() error {
		defer close(calm)
		random := rand.New(rand.NewPCG(*seed, 1))
		for i := range *rounds {
			if err := o.round(ctx, random, i == *rounds-1); err != nil {
				return fmt.Errorf("round %d: %w", i+1, err)
			}
		}
		return nil
	})
	must(t, "operate", tasks.Wait())
	for _, p := range g.workers {
		p.kill()
	}
	source, err := c.read(t.Context(), g.names.Source)
	must(t, "read the source", err)
	letters, err := c.read(t.Context(), g.names.DLQ())
	must(t, "read the dead letters", err)
	report, err := o.review(source, letters)
	t.Log(report)
	must(t, "broken promises", err)
}

// newRecord makes a further two in a hundred fail for good, until the service is mended.
func (o *operators) newRecord(random *rand.Rand, serial int64) *kgo.Record {
	r := newRecord(random, serial)
	if random.IntN(50) == 0 {
		r.Value[0] = byte(permanent)
	}
	if p := plan(r.Value[0]); o.mended.Load() && p >= 2 && p != slow {
		r.Value[0] = 1
	}
	if *largeBytes > 0 && random.IntN(10) == 0 {
		for range random.IntN(*largeBytes) {
			r.Value = append(r.Value, byte(random.Uint32()))
		}
	}
	return r
}

// round meets each fault once, and ends with a drain. The last leaves the route drained.
func (o *operators) round(ctx context.Context, random *rand.Rand, last bool) error {
	o.mended.Store(false)
	// Without a commit there is no telling whether a letter is overtaken.
	err := o.await(ctx, "a commit of each partition", func() bool {
		s, err := o.route.Survey(ctx)
		return err == nil && !slices.ContainsFunc(s.Partitions, func(p admin.PartitionState) bool { return p.Committed < 0 })
	})
	if err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	errands, dismiss := context.WithCancel(ctx)
	replaysKilled, workerKilled := make(chan struct{}), make(chan struct{})
	killAt, stopAt := upTo(random, *failing/2+2*time.Second), upTo(random, 2*time.Second)
	victim, leaver := random.IntN(len(o.workers)), random.IntN(len(o.workers))

	// The replays and the skips take over from each other.
	tasks.Go(func() error { return o.keepSending(errands, errand{Command: retrytopics.Skip}) })
	tasks.Go(func() error {
		for _, key := range []kmsg.Key{kmsg.EndTxn, kmsg.Produce} {
			if err := o.keepSending(errands, errand{Command: retrytopics.Replay, Dies: true, DiesAfter: key}); err != nil {
				return err
			}
		}
		close(replaysKilled)
		return o.keepSending(errands, errand{Command: retrytopics.Replay})
	})
	tasks.Go(func() error {
		if err := o.strike(ctx, killAt, killed, victim); err != nil {
			return err
		}
		close(workerKilled)
		if err := o.awaitCallOf(errands, leaver); err != nil {
			return nil //nolint:nilerr // the round is over
		}
		return o.strike(ctx, stopAt, stopped, leaver)
	})
	tasks.Go(func() error {
		defer dismiss()
		for began := time.Now(); time.Since(began) < *failing; {
			if err := sleep(ctx, upTo(random, 8*time.Second)); err != nil {
				return err
			}
			if err := o.pause(ctx); err != nil {
				return err
			}
		}
		for _, done := range []chan struct{}{replaysKilled, workerKilled} {
			select {
			case <-done:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := o.pause(ctx); err != nil {
			return err
		}
		o.mended.Store(true)
		return o.drain(ctx, last)
	})
	return tasks.Wait()
}

func (o *operators) strike(ctx context.Context, after time.Duration, kind faultKind, slot int) error {
	if err := sleep(ctx, after); err != nil {
		return err
	}
	return o.inflict(ctx, kind, slot, 0)
}

// awaitCallOf waits until a worker has work, and so handles its signals.
func (o *operators) awaitCallOf(ctx context.Context, slot int) error {
	since := now()
	return await(ctx, "a call", func() bool { return o.history.calledSince(since, o.workers[slot].id) })
}

// keepSending repeats an errand until it dies as it is meant to, or ctx ends.
func (o *operators) keepSending(ctx context.Context, e errand) error {
	for sleep(ctx, 100*time.Millisecond) == nil {
		if died, err := o.send(ctx, e); died || err != nil {
			return err
		}
		e.Follow = !e.Follow && !e.Dies
	}
	return nil
}

func (o *operators) control(ctx context.Context, command retrytopics.Command) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	obedience, err := o.route.Control(ctx, command, nil)
	if err != nil || obedience.Queued || len(obedience.Outstanding) > 0 {
		return fmt.Errorf("%s is not obeyed: %+v, %v", command, obedience, err) //nolint:errorlint // it may be nil
	}
	return nil
}

// keepStill lets traffic flow at a route that should make no call, and then resumes it.
func (o *operators) keepStill(ctx context.Context, s still, resume bool) error {
	if err := sleep(ctx, 500*time.Millisecond); err != nil {
		return err
	}
	if s.to = never; resume {
		s.to = now()
	}
	if o.stills = append(o.stills, s); !resume {
		return nil
	}
	return o.control(ctx, retrytopics.Resume)
}

func (o *operators) pause(ctx context.Context) error {
	if err := o.control(ctx, retrytopics.Pause); err != nil {
		return err
	}
	return o.keepStill(ctx, still{from: now()}, true)
}

// drain tries until no parked key is in its way.
func (o *operators) drain(ctx context.Context, last bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		_, err := o.route.Drain(ctx, nil)
		if err == nil {
			break
		}
		if !strings.Contains(err.Error(), "keys are parked") || sleep(ctx, 200*time.Millisecond) != nil {
			return fmt.Errorf("drain: %w", err)
		}
	}
	s := still{from: now(), drained: map[int32]offsets.Commit{}}
	commits, err := o.cluster.admin.FetchOffsets(kadm.RequireStable(ctx), o.names.Group)
	if err != nil {
		return err
	}
	for partition, c := range commits[o.names.Source] {
		if s.drained[partition], err = offsets.Parse(c.At, c.Metadata); err != nil {
			return err
		}
	}
	return o.keepStill(ctx, s, !last)
}
