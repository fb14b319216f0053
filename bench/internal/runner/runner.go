// Package runner runs workloads: it produces their data, starts each contestant
// in a process of its own, and turns what comes back into samples.
package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/results"
	"github.com/keyrail/keyrail/bench/internal/suite"
)

// jvmWarmUp is how long a JVM makes passes that do not count.
const jvmWarmUp = 7 * time.Second

// Options says how to run workloads.
type Options struct {
	Brokers []string
	// Contestants narrows each workload's own; none means all of them.
	Contestants []contestants.Name
	Repeats     int
	Scale       float64
	// Keep leaves data sets on the broker, and uses those that it finds there.
	Keep bool
	// CPUProfile and MemProfile are files that each of keyrail's passes replaces.
	CPUProfile, MemProfile string

	JVMDir      string
	JavaOptions []string

	Progress, ChildLog io.Writer
}

// A Runner runs workloads one at a time.
type Runner struct {
	Options
	admin *kadm.Client
	// id is in the name of every topic and group that is the runner's to delete.
	id     string
	passes int
	data   dataSet
}

// New returns a runner once a broker has answered. Close must follow.
func New(ctx context.Context, o Options) (*Runner, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(o.Brokers...), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("reach Kafka at %s: %w", strings.Join(o.Brokers, ","), err)
	}
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(60_000)
	return &Runner{Options: o, admin: admin, id: "bench-" + strings.ToLower(rand.Text()[:8])}, nil
}

// Close deletes the runner's topics and groups.
func (r *Runner) Close() error {
	defer r.admin.Close()
	return r.sweep(context.Background(), r.id)
}

// Entrants returns the contestants of w that the options admit.
func (o Options) Entrants(w suite.Workload) []contestants.Name {
	return slices.DeleteFunc(slices.Clone(w.Contestants), func(who contestants.Name) bool {
		return len(o.Contestants) > 0 && !slices.Contains(o.Contestants, who)
	})
}

// Run runs a workload in rounds. Each round has one pass of every contestant,
// and starts with a different one. A contestant that fails is noted in the run
// and leaves it; the others go on.
func (r *Runner) Run(ctx context.Context, w suite.Workload) (_ results.Run, err error) {
	run := results.Run{
		Time: time.Now().UTC().Truncate(time.Second), Machine: describeMachine(), Scale: r.Scale,
		Samples: map[contestants.Name][]results.Sample{}, Failures: map[contestants.Name]string{},
	}
	w = w.Scaled(r.Scale)
	if err := r.prepare(ctx, w.Data, w.Live()); err != nil {
		return run, err
	}
	s, err := r.newStage(w)
	if err != nil {
		return run, err
	}
	defer func() { err = errors.Join(err, s.close(ctx)) }()

	entrants, rounds := r.Entrants(w), r.Repeats
	if w.Kind == suite.Check {
		rounds = 1
	}
	for round := range rounds {
		for i := range entrants {
			who := entrants[(round+i)%len(entrants)]
			if run.Failures[who] != "" {
				continue
			}
			start := time.Now()
			sample, err := s.measure(ctx, who)
			switch {
			case ctx.Err() != nil:
				return run, context.Cause(ctx)
			case err != nil:
				run.Failures[who] = err.Error()
				fmt.Fprintf(r.Progress, "%s: %s failed: %v\n", w.Name, who, err)
			default:
				run.Samples[who] = append(run.Samples[who], sample)
				fmt.Fprintf(r.Progress, "%s %d/%d: %s, %.1fs, %s %.4g\n",
					w.Name, round+1, rounds, who, time.Since(start).Seconds(), w.Metrics[0], sample[w.Metrics[0]])
			}
		}
	}
	return run, nil
}
