package main

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// operateOnKafka puts each [liveRoute] on the Kafka at KEYRAIL_TEST_BROKERS.
var operateOnKafka bool

// A liveRoute is a route of two partitions, with real workers, to try commands
// on. Until it is mended, a record's value says how its calls end: fail, dead,
// down, later or block. Any other value succeeds.
type liveRoute struct {
	t       *testing.T
	brokers string
	names   retrytopics.Names
	config  worker.Config
	route   worker.Route
	client  *kgo.Client

	mended  atomic.Bool
	blocked atomic.Int32
	unblock chan struct{}

	mu      sync.Mutex
	handled []string // as key:value
}

// newLiveRoute retries after an hour, unless route says otherwise.
func newLiveRoute(t *testing.T, route worker.Route) *liveRoute {
	t.Parallel()
	brokers := os.Getenv("KEYRAIL_TEST_BROKERS")
	if !operateOnKafka {
		brokers = fakeBrokers(t).ListenAddrs()[0]
	} else if brokers == "" {
		t.Fatal("KEYRAIL_TEST_BROKERS is not set: use make test-integration")
	}
	return newLiveRouteAt(t, brokers, route)
}

func newLiveRouteAt(t *testing.T, brokers string, route worker.Route) *liveRoute {
	id := rand.Text()[:8]
	r := &liveRoute{t: t, brokers: brokers, route: route, unblock: make(chan struct{}),
		names: retrytopics.Names{Group: "billing-" + id, Source: "orders-" + id}}
	r.config = worker.Config{Brokers: strings.Split(brokers, ","), Group: r.names.Group, CheckpointInterval: 100 * time.Millisecond,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))}
	if r.route.Topic, r.route.Handler, r.route.Timeout = r.names.Source, r, stuckAfter; route.Retry.IsZero() {
		r.route.Retry = retrytopics.List(time.Hour)
	}
	r.client = newClient(t, r.config.Brokers[0], kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1))
	r.createTopic(r.names.Source)
	return r
}

func (r *liveRoute) createTopic(name string) {
	_, err := kadm.NewClient(r.client).CreateTopic(r.t.Context(), 2, 1, nil, name)
	noError(r.t, err)
	r.await("the topic", func() bool {
		ends, err := kadm.NewClient(r.client).ListEndOffsets(r.t.Context(), name)
		if err = errors.Join(err, ends.Error()); !kerr.IsRetriable(err) {
			noError(r.t, err)
		}
		return err == nil
	})
}

func (r *liveRoute) Handle(ctx context.Context, record *worker.Record) error {
	if !r.mended.Load() {
		switch string(record.Value) {
		case "fail":
			return errors.New("card declined")
		case "dead":
			return worker.Permanent(errors.New("no such account"))
		case "down":
			return worker.Unavailable(errors.New("connection refused"))
		case "later":
			return worker.Defer(time.Now().Add(3 * time.Hour))
		case "block":
			if err := r.block(ctx); err != nil {
				return err
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handled = append(r.handled, string(record.Key)+":"+string(record.Value))
	return nil
}

func (r *liveRoute) block(ctx context.Context) error {
	r.blocked.Add(1)
	select {
	case <-r.unblock:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// blockFirst makes some calls block before they end as they otherwise would.
func (r *liveRoute) blockFirst(chosen func(*worker.Record) bool) {
	r.route.Handler = worker.HandlerFunc(func(ctx context.Context, record *worker.Record) error {
		if chosen(record) {
			if err := r.block(ctx); err != nil {
				return err
			}
		}
		return r.Handle(ctx, record)
	})
}

// blockAReplay starts a worker on a:dead and a follower, runs each of the
// commands, and returns once a replay of the letter is blocked.
func (r *liveRoute) blockAReplay(follower string, commands ...string) {
	r.t.Helper()
	r.blockFirst(func(record *worker.Record) bool { return record.Replays > 0 })
	r.send(0, "a:dead", follower)
	r.startWorker()
	r.awaitCaughtUp()
	for _, command := range commands {
		r.run(command, "--yes")
	}
	r.mended.Store(true)
	r.run("dlq", "replay", "--yes", "--no-wait")
	r.await("the replay", func() bool { return r.blocked.Load() == 1 })
}

// startWorker returns once the worker has its partitions.
func (r *liveRoute) startWorker() (stop func()) {
	r.t.Helper()
	cfg := r.config
	cfg.Routes, cfg.DrainTimeout = []worker.Route{r.route}, time.Second
	w, err := worker.New(cfg)
	noError(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := w.Run(ctx); err != nil {
			r.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	r.await("the worker's partitions", func() bool { return len(w.Stats().Routes[0].Partitions) > 0 })
	return stop
}

// send writes records, each given as "key:value", to a partition.
func (r *liveRoute) send(partition int32, records ...string) {
	r.t.Helper()
	r.sendStamped(partition, time.Now(), records...)
}

func (r *liveRoute) sendStamped(partition int32, stamp time.Time, records ...string) {
	r.t.Helper()
	var batch []*kgo.Record
	for _, record := range records {
		key, value, _ := strings.Cut(record, ":")
		batch = append(batch, &kgo.Record{Topic: r.names.Source, Partition: partition, Key: []byte(key), Value: []byte(value), Timestamp: stamp})
	}
	noError(r.t, r.client.ProduceSync(r.t.Context(), batch...).FirstErr())
}

func (r *liveRoute) args(args ...string) []string {
	if r.names.Template != "" {
		args = append(args, "--side-topic-template", r.names.Template)
	}
	return append(args, "--brokers", r.brokers, "--group", r.names.Group, "--topic", r.names.Source)
}

func (r *liveRoute) start(args ...string) *invocation { return start(r.t, r.args(args...)...) }

// run returns the output of a command that must succeed.
func (r *liveRoute) run(args ...string) string {
	r.t.Helper()
	var stdout, stderr strings.Builder
	ctx, cancel := context.WithTimeout(r.t.Context(), stuckAfter)
	defer cancel()
	if status := execute(ctx, r.args(args...), &stdout, &stderr); status != 0 {
		r.t.Fatalf("%s: exit status %d\n%s%s", args[0], status, &stdout, &stderr)
	}
	return stdout.String()
}

// expectFailure checks that a command fails with each of parts in its last line.
func (r *liveRoute) expectFailure(args []string, parts ...string) *invocation {
	r.t.Helper()
	c := r.start(args...)
	c.expectExit(r.t, exitFailure)
	_, last, _ := strings.Cut(c.stderr.String(), "keyrail: ")
	expectText(r.t, last, parts...)
	return c
}

func (r *liveRoute) status() (s statusJSON) {
	r.t.Helper()
	decodeJSON(r.t, r.run("status", "--json"), &s)
	return s
}

// await polls, since what an operator can see changes without an event.
func (r *liveRoute) await(what string, done func() bool) {
	r.t.Helper()
	for giveUp := time.Now().Add(stuckAfter); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			r.t.Fatalf("gave up waiting for %s; handled %q; status:\n%s", what, r.seen(), r.run("status"))
		}
	}
}

func (r *liveRoute) awaitStatus(what string, done func(statusJSON) bool) (s statusJSON) {
	r.t.Helper()
	r.await(what, func() bool { s = r.status(); return done(s) })
	return s
}

func (r *liveRoute) awaitCaughtUp() statusJSON {
	r.t.Helper()
	return r.awaitStatus("no lag", func(s statusJSON) bool {
		return s.Total.Lag == 0 && !slices.ContainsFunc(s.Partitions, func(p partitionJSON) bool { return p.Committed < 0 })
	})
}

func (r *liveRoute) awaitHalt() string {
	r.t.Helper()
	return r.awaitStatus("partition 0 to halt", func(s statusJSON) bool { return s.Partitions[0].Halted != "" }).Partitions[0].Halted
}

func (r *liveRoute) seen() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.handled)
}

// expectHandled waits for as many successes as want has, and compares them.
func (r *liveRoute) expectHandled(want ...string) {
	r.t.Helper()
	r.await("the calls", func() bool { return len(r.seen()) >= len(want) })
	if got := r.seen(); !slices.Equal(got, want) {
		r.t.Errorf("handled %q, want %q", got, want)
	}
}
