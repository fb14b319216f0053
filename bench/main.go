// Bench measures keyrail and its peers against a running Kafka. README.md has
// the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/pass"
	"github.com/keyrail/keyrail/bench/internal/report"
	"github.com/keyrail/keyrail/bench/internal/results"
	"github.com/keyrail/keyrail/bench/internal/runner"
	"github.com/keyrail/keyrail/bench/internal/suite"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	var err error
	if who := os.Getenv(runner.ChildVariable); who != "" {
		err = pass.Serve(ctx, os.Stdin, os.Stdout, contestants.All[contestants.Name(who)].Consume)
	} else {
		err = execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	if o.list {
		for _, w := range o.workloads {
			fmt.Fprintf(stdout, "%-16s %s\n%16s %s; %v\n", w.Name, w.About, "", w.Data, w.Contestants)
		}
		return nil
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	all, err := results.Load(filepath.Join(o.out, "results.json"))
	if err != nil {
		return err
	}
	done := o.workloads
	if o.render {
		err = save(o.out, all)
	} else {
		done, err = measure(ctx, o, all)
	}
	if len(done) > 0 {
		fmt.Fprint(stdout, report.Markdown(done, all))
	}
	return err
}

// measure saves after each workload, so that an interrupted run keeps those it
// finished. It returns them. A missed target is no error, but a failed pass is.
func measure(ctx context.Context, o options, all results.Set) (done []suite.Workload, err error) {
	r, err := runner.New(ctx, o.Options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()

	var failed []string
	for _, w := range o.workloads {
		start := time.Now()
		run, err := r.Run(ctx, w)
		if err != nil {
			return done, fmt.Errorf("%s: %w", w.Name, err)
		}
		fmt.Fprintf(o.Progress, "%s took %.0fs\n", w.Name, time.Since(start).Seconds())
		all[w.Name], done = run, append(done, w)
		if err := save(o.out, all); err != nil {
			return done, err
		}
		if len(run.Failures) > 0 {
			failed = append(failed, w.Name)
		}
	}
	if failed != nil {
		return done, fmt.Errorf("a contestant failed in %s", strings.Join(failed, ", "))
	}
	return done, nil
}

func save(dir string, all results.Set) error {
	return errors.Join(
		all.Save(filepath.Join(dir, "results.json")),
		os.WriteFile(filepath.Join(dir, "results.md"), []byte(report.Markdown(suite.All(), all)), 0o644),
		os.WriteFile(filepath.Join(dir, "chart.svg"), []byte(report.Chart(suite.All(), all)), 0o644),
	)
}
