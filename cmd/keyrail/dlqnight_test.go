//go:build unix

package main

import (
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker"
)

var nightLetters = flag.Int("letters", 2000, "how many records the bad deploy dead-letters in TestNight; a multiple of 40, from 2000 up")

// A billingService is a webhook with a bad deploy.
type billingService struct {
	mu      sync.Mutex
	broken  bool
	effects map[string][]int // each key's steps, in the order of their success
	total   int
	// Once total reaches stallAt, stalled is closed and calls wait for proceed.
	stallAt          int
	stalled, proceed chan struct{}
}

func (s *billingService) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	fields := strings.Fields(string(body))
	key := fields[0]
	step, _ := strconv.Atoi(fields[1])

	s.mu.Lock()
	if s.broken {
		s.mu.Unlock()
		reason := fmt.Sprintf("%s: no tax rate for an amount of %d.%02d", key, len(body)+step, step)
		if strings.HasSuffix(key, "7") {
			reason = "unknown currency in request " + rand.Text()
		}
		http.Error(w, reason, http.StatusUnprocessableEntity)
		return
	}
	s.effects[key] = append(s.effects[key], step)
	s.total++
	if s.total == s.stallAt {
		close(s.stalled)
	}
	stall := s.total >= s.stallAt
	s.mu.Unlock()
	if stall {
		select {
		case <-s.proceed:
		case <-req.Context().Done():
		}
	}
}

func (s *billingService) deploy(broken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = broken
}

func (s *billingService) handled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}

// A night is a route, and the engineer who is on call for it.
type night struct {
	*liveRoute
	keyrail binary
}

// order produces one step for each of so many keys.
func (n *night) order(keys, step int) {
	var records []*kgo.Record
	for i := range keys {
		key := fmt.Sprint("order-", i)
		value := fmt.Appendf(nil, "%s %d %s", key, step, strings.Repeat(rand.Text(), 10))
		records = append(records, &kgo.Record{Topic: n.names.Source, Partition: int32(i % 2), Key: []byte(key), Value: value})
	}
	noError(n.t, n.client.ProduceSync(n.t.Context(), records...).FirstErr())
}

func (n *night) start(command string) (*invocation, func(syscall.Signal)) {
	return n.keyrail.start(n.t, n.args(strings.Fields(command)...)...)
}

// enter runs a command to its end, and looks for parts in its output.
func (n *night) enter(command string, parts ...string) string {
	n.t.Helper()
	began := time.Now()
	c, _ := n.start(command)
	c.expectExit(n.t, 0)
	n.t.Logf("keyrail %s (%.2f s)\n%s", command, time.Since(began).Seconds(), c.stdout)
	expectText(n.t, c.stdout.String(), parts...)
	return c.stdout.String()
}

type nightTotals struct {
	lag                                int64
	parked, held, replays, deadLetters int
}

// watch asks for the status until it is as wanted.
func (n *night) watch(want nightTotals) {
	n.t.Helper()
	n.awaitStatus(fmt.Sprintf("%+v", want), func(s statusJSON) bool {
		return want == nightTotals{s.Total.Lag, s.Total.ParkedKeys, s.Total.Held, s.Total.Replays, s.Total.DeadLetters}
	})
}

// TestNight plays docs/runbook.md through, with real processes.
func TestNight(t *testing.T) {
	t.Parallel()
	keyrail := buildBinary(t)
	for name, park := range map[string]bool{"keys go on": false, "keys are parked": true} {
		t.Run(name, func(t *testing.T) {
			playNight(&night{newLiveRoute(t, worker.Route{}), keyrail}, *nightLetters, park)
		})
	}
}

func playNight(n *night, letters int, park bool) {
	const sample, beforeInterrupt = 20, 200
	t := n.t
	// Each key has a step before the bad deploy, some during it and one in the pause.
	keys, during, run := letters/4, 4, "run --concurrency 32"
	trouble := nightTotals{deadLetters: letters}
	if park {
		keys, during, run = letters, 2, run+" --park"
		trouble.parked, trouble.held = keys, keys
	}
	service := &billingService{effects: map[string][]int{}, stallAt: keys + sample + beforeInterrupt, stalled: make(chan struct{}), proceed: make(chan struct{})}
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	expectHandled := func(want int, when string) {
		t.Helper()
		if got := service.handled(); got != want {
			t.Fatalf("%s, %d calls have succeeded, want %d", when, got, want)
		}
	}

	n.order(keys, 0)
	running, signalWorker := n.start(run + " --log-level info --webhook " + server.URL)
	running.stderr.await(t, "assigned")
	n.watch(nightTotals{})
	service.deploy(true)
	for step := range during {
		n.order(keys, 1+step)
	}

	n.watch(trouble)
	n.enter("status")
	n.enter("pause --yes")
	n.order(keys, 1+during)
	n.enter("dlq summary", countLetters(letters), "*: no tax rate for an amount of", "unknown currency in request *")
	var summary letterSummary
	if decodeJSON(t, n.enter("dlq summary --json"), &summary); len(summary.Errors) != 2 || summary.Errors[1].Letters != letters/10 {
		t.Errorf("want two errors, the second on a tenth of the letters")
	}
	service.deploy(false)

	n.enter("dlq replay --dry-run", "To replay: "+countLetters(letters))
	expectHandled(keys, "after a dry run")
	if out := n.enter("dlq replay --yes --limit 20", "20 succeeded, 0 died again"); strings.Contains(out, "not paused") {
		t.Error("the replay does not see the pause")
	}
	expectHandled(keys+sample, "after the sample")

	c, signal := n.start("dlq replay --yes --rate 0 --json")
	receive(t, service.stalled, "the replay to get going")
	signal(syscall.SIGINT)
	c.expectExit(t, exitFailure)
	close(service.proceed)
	expectText(t, c.stderr.String(), "interrupted", "run the command again")
	var first resolveReport
	if decodeJSON(t, c.stdout.String(), &first); first.Resolved < beforeInterrupt || first.Resolved > 3*beforeInterrupt {
		t.Errorf("%d letters were queued when %d had run", first.Resolved, beforeInterrupt)
	}

	n.enter("dlq replay --yes --rate 0", fmt.Sprintf(": %d succeeded, 0 died again", letters-sample-first.Resolved))
	n.enter("dlq replay --yes", "No unresolved dead letters.")
	n.watch(nightTotals{lag: int64(keys), held: trouble.held})
	expectHandled(keys+letters, "before the resume")

	n.enter("resume --yes")
	n.watch(nightTotals{})
	signalWorker(syscall.SIGTERM)
	running.expectExit(t, 0)
	want := []int{0, 1, 2, 3, 4, 5}[:during+2]
	expectHandled(keys*len(want), "in the morning")
	for key, steps := range service.effects {
		if !slices.Equal(steps, want) {
			t.Fatalf("the effects of %s are %v, want %v", key, steps, want)
		}
	}
}
