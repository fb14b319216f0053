package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/runner"
	"github.com/keyrail/keyrail/bench/internal/suite"
)

type options struct {
	runner.Options
	workloads    []suite.Workload // each with at least one entrant
	out          string
	list, render bool
}

func parseFlags(args []string, stderr io.Writer) (o options, err error) {
	names := slices.Sorted(maps.Keys(contestants.All))
	f := flag.NewFlagSet("bench", flag.ExitOnError)
	f.SetOutput(stderr)
	brokers := f.String("brokers", "127.0.0.1:19092", "`addresses` of a Kafka that is there for benchmarks")
	workloads := f.String("workloads", "", "`patterns` such as empty,zipf-* (default all)")
	entrants := f.String("contestants", "", fmt.Sprintf("`names` out of %v (default all)", names))
	f.IntVar(&o.Repeats, "repeats", 5, "passes of each contestant")
	f.Float64Var(&o.Scale, "scale", 1, "`factor` on the number of records and on the windows")
	f.BoolVar(&o.Keep, "keep", false, "leave data sets on the broker, and use those left earlier")
	f.StringVar(&o.CPUProfile, "cpuprofile", "", "write a CPU profile of the window of keyrail's last pass to `file`")
	f.StringVar(&o.MemProfile, "memprofile", "", "write the allocations of keyrail's last pass to `file`")
	f.StringVar(&o.out, "out", "../.cache/bench", "`folder` for results.json, results.md and chart.svg")
	f.StringVar(&o.JVMDir, "jvm", "jvm", "`folder` of the JVM peers")
	javaOptions := f.String("java-options", "-Xmx512m -XX:+UseParallelGC", "`options` for the JVM peers")
	verbose := f.Bool("v", false, "show the contestants' logs")
	f.BoolVar(&o.list, "list", false, "list the workloads and exit")
	f.BoolVar(&o.render, "render", false, "write the tables and the chart from results.json and exit")
	if err := f.Parse(args); err != nil {
		return o, err
	}

	o.Brokers, o.JavaOptions = splitList(*brokers), strings.Fields(*javaOptions)
	o.Progress, o.ChildLog = stderr, io.Discard
	if *verbose {
		o.ChildLog = stderr
	}
	for _, name := range splitList(*entrants) {
		if !slices.Contains(names, contestants.Name(name)) {
			return o, fmt.Errorf("no contestant is called %q: use some of %v", name, names)
		}
		o.Contestants = append(o.Contestants, contestants.Name(name))
	}
	if o.workloads, err = suite.Select(splitList(*workloads)); err != nil {
		return o, err
	}
	o.workloads = slices.DeleteFunc(o.workloads, func(w suite.Workload) bool { return len(o.Entrants(w)) == 0 })

	switch {
	case f.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: name workloads with -workloads", f.Arg(0))
	case len(o.workloads) == 0:
		return o, errors.New("none of those contestants is in those workloads: -list shows who is")
	case o.Repeats < 1:
		return o, fmt.Errorf("-repeats is %d: use 1 or more", o.Repeats)
	case !(o.Scale >= 0.001 && o.Scale <= 100):
		return o, fmt.Errorf("-scale is %v: use 0.001 to 100", o.Scale)
	}
	return o, nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}
