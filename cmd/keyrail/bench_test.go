package main

import (
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

func startBench(t *testing.T, more ...string) *invocation {
	return start(t, append([]string{"bench", "--step", "100ms", "--max-concurrency", "2"}, more...)...)
}

func TestBenchSweepsAndSizes(t *testing.T) {
	t.Parallel()
	c := startBench(t, "--handler-time", "20ms", "--target-rate", "100")
	c.expectExit(t, 0)
	out := c.stdout.String()
	expectText(t, out, "concurrency     1:", "concurrency     2:", "call p99", "####", "knee", "For 100 records/s", "pods", "partitions")
	for line := range strings.Lines(out) {
		if len(line) > 81 || regexp.MustCompile(`[^ -~\n]| \n`).MatchString(line) {
			t.Errorf("not a plain line of at most 80 columns: %q", line)
		}
	}
}

func TestBenchPostsTheValueToAWebhook(t *testing.T) {
	t.Parallel()
	const value = `{"order":7}`
	var right, wrong atomic.Int64
	url := startService(t, func(_ *http.Request, body string) int {
		if body == value {
			right.Add(1)
		} else {
			wrong.Add(1)
		}
		return http.StatusNoContent
	})
	startBench(t, "--webhook", url, "--value-file", saveAs(t, "value", value)).expectExit(t, 0)
	if right.Load() == 0 || wrong.Load() > 0 {
		t.Errorf("the service got the value %d times, and something else %d times", right.Load(), wrong.Load())
	}
}

func TestBenchSaysWhyAWebhookFails(t *testing.T) {
	t.Parallel()
	url := startService(t, func(*http.Request, string) int { return http.StatusNotFound })
	c := startBench(t, "--webhook", url+"/?token=PRIVATE")
	c.expectError(t, exitFailure, "failed at concurrency 1", "404")
	if all := c.stdout.String() + c.stderr.String(); strings.Contains(all, "concurrency     2") || strings.Contains(all, "PRIVATE") {
		t.Error("the sweep went on, or the output has the URL's query")
	}
}

func TestBenchCanBeInterrupted(t *testing.T) {
	t.Parallel()
	c := startBench(t, "--handler-time", "1ms", "--step", "1h")
	c.stdout.await(t, "embedded broker")
	c.stop()
	c.expectError(t, exitFailure, "interrupted")
}

func TestBenchRefusesMistakes(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"missing a positive --handler-time": {},
		"--handler-time is -1s":             {"--handler-time", "-1s"},
		"use one":                           {"--handler-time", "1s", "--webhook", "http://" + closedAddr(t)},
		"raise --timeout":                   {"--handler-time", "1m"},
		"http://":                           {"--webhook", closedAddr(t)},
		"--keys is 0":                       {"--handler-time", "1s", "--keys", "0"},
		"--max-concurrency is 0":            {"--handler-time", "1s", "--max-concurrency", "0"},
		"--target-rate is -5":               {"--handler-time", "1s", "--target-rate", "-5"},
		"--step is 0s":                      {"--handler-time", "1s", "--step", "0"},
		"larger than 64 KiB":                {"--handler-time", "1s", "--value-file", saveAs(t, "value", strings.Repeat("x", maxBenchValue+1))},
	} {
		startBench(t, args...).expectError(t, exitUsage, want)
	}
}
