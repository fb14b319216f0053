package main

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

func TestBadCommandLineIsOneLineAndStatus2(t *testing.T) {
	t.Parallel()
	addr := closedAddr(t)
	run := func(more ...string) []string { return runArgs(addr, "http://"+addr, more...) }
	for want, args := range map[string][]string{
		`unknown command "rnu" for "keyrail" Did you mean this? run`: {"rnu"},

		"missing --brokers HOST:PORT, --topic NAME": {"run", "--group", "g"},

		"missing --brokers HOST:PORT, --group NAME, --topic NAME": {"status"},

		`unknown command "lst" for "keyrail dlq": use export, list,`: {"dlq", "lst"},

		"unknown flag: --a [31m b":          run("--a\x1b[31m\nb"),
		`unexpected argument "30s"`:         run("--retry", "1s,", "30s"),
		`"30" is not a delay`:               run("--retry", "1s,30"),
		"none cannot go with a delay":       run("--retry", "none,1s"),
		"no delays":                         run("--retry", ""),
		`"-1s" is not a delay`:              run("--retry=-1s"),
		"use one of key, partition, none":   run("--order", "topic"),
		"not negative":                      run("--concurrency=-1"),
		"more than zero, such as 30s":       run("--timeout", "0"),
		"more than zero, such as 45s":       run("--session-timeout", "0"),
		"use --side-topics none":            run("--skip-failed"),
		`--listen is "9464"`:                run("--listen", "9464"),
		`"http://` + addr + `" is not HOST`: run("--brokers", "http://"+addr),
		`"a/b" is not a legal topic name`:   run("--topic", "a/b"),
		"my group":                          run("--group", "my group"),
		"does not start with http://":       run("--webhook", addr),
		"--port is 70000":                   {"dev", "--port", "70000"},
		"--partitions is 0":                 {"dev", "--port", "0", "--partitions", "0"},
		"--orders is 0":                     {"demo", "--orders", "0"},
		"--time-limit is 0s":                {"demo", "--time-limit", "0"},
		"has no host":                       {"demo", "--webhook", "http://"},
	} {
		t.Run(want, func(t *testing.T) {
			c := start(t, args...)
			c.expectError(t, exitUsage, want, "--help")
			if c.stdout.String() != "" {
				t.Error("stdout is not empty")
			}
		})
	}
}

func TestHelp(t *testing.T) {
	t.Parallel()
	for args, want := range map[string][]string{
		"":           {"demo", "dev", "run"},
		"run --help": {"--webhook URL", "(default 1s,30s,5m)", "(default key)", "Route flags:\n  -t, --topic", "Connection flags:\n  -b, --brokers"},
	} {
		c := start(t, strings.Fields(args)...)
		c.expectExit(t, 0)
		expectText(t, c.stdout.String(), want...)
	}
}

func TestRetryTakesWhatPeopleType(t *testing.T) {
	t.Parallel()
	two := retrytopics.List(time.Second, 30*time.Second)
	for text, want := range map[string]retrytopics.Schedule{
		"1s,30s":      two,
		"1s, 30s":     two,
		" 1s 30s, ":   two,
		"1000ms,0.5m": two,
		"1s,1s":       retrytopics.List(time.Second, time.Second),
		"1s..5s,1d":   retrytopics.List(time.Second, 2*time.Second, 4*time.Second, 5*time.Second, 24*time.Hour),
		"none":        retrytopics.List(),
		"None":        retrytopics.List(),
	} {
		var got delaysFlag
		if err := got.Set(text); err != nil || !reflect.DeepEqual(got.schedule, want) {
			t.Errorf("%q gave %v (%v), want %v", text, got, err, want)
		}
	}
}
