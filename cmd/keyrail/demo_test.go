package main

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// startDemo lifts the time limit, so that a busy machine cannot fail a test.
func startDemo(t *testing.T, orders int, more ...string) *invocation {
	return start(t, append([]string{"demo", "--orders", strconv.Itoa(orders), "--time-limit", stuckAfter.String()}, more...)...)
}

func TestDemoTellsAJourneyAndPasses(t *testing.T) {
	t.Parallel()
	c := startDemo(t, 1000)
	c.expectExit(t, 0)
	out := c.stdout.String()
	expectText(t, out, "100%", "The journey of order-", "waits in shop.orders.retry.300ms", "held in shop.orders.hold",
		"handled on attempt", "ok      key order", "ok      nothing lost", "PASSED: of 4000 events")
	for line := range strings.Lines(out) {
		if len(line) > 81 || regexp.MustCompile(`[^ -~\n]| \n`).MatchString(line) {
			t.Errorf("not a plain line of at most 80 columns: %q", line)
		}
	}
}

func TestDemoPostsToAWebhook(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	url := startService(t, func(*http.Request, string) int { calls.Add(1); return http.StatusNoContent })
	c := startDemo(t, 25, "--webhook", url)
	c.expectExit(t, 0)
	expectText(t, c.stdout.String(), "No call failed", "100 were handled and 0 dead-lettered")
	if calls.Load() != 100 {
		t.Errorf("the service got %d calls, want 100", calls.Load())
	}
}

func TestDemoSaysWhenNoCallSucceeds(t *testing.T) {
	t.Parallel()
	always := func(status int) string { return startService(t, func(*http.Request, string) int { return status }) }
	for want, url := range map[string]string{
		"no connection":             "http://" + closedAddr(t),
		"500 Internal Server Error": always(http.StatusInternalServerError),
		"400 Bad Request":           always(http.StatusBadRequest),
	} {
		c := startDemo(t, 150, "--webhook", url+"/?token=PRIVATE")
		t.Run(want, func(t *testing.T) {
			c.expectError(t, exitFailure, "no call succeeded", want)
			if all := c.stdout.String() + c.stderr.String(); strings.Contains(all, "PASSED") || strings.Contains(all, "PRIVATE") {
				t.Error("the output has a pass or the URL's query")
			}
		})
	}
}

func TestDemoEndsAtItsTimeLimit(t *testing.T) {
	t.Parallel()
	url := startService(t, func(req *http.Request, _ string) int { <-req.Context().Done(); return http.StatusOK })
	start(t, "demo", "--webhook", url, "--time-limit", "500ms").expectError(t, exitFailure, "time limit", "0 of 4000")
}

func TestDemoCanBeInterrupted(t *testing.T) {
	t.Parallel()
	c := startDemo(t, 100)
	c.stdout.await(t, "keys waiting")
	c.stop()
	c.expectError(t, exitFailure, "interrupted")
}
