// Package migration tests the recipes of docs/migrating.md with a real sarama
// consumer group: on the Kafka at KEYRAIL_TEST_BROKERS, or else on kfake.
package migration

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

const (
	partitions = 4
	keys       = 4 * partitions
	// stuckAfter turns a hang into a failure.
	stuckAfter = 2 * time.Minute
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "migration")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "keyrail")
	if out, err := exec.Command("go", "build", "-C", "../..", "-o", binary, "./cmd/keyrail").CombinedOutput(); err != nil {
		log.Panicf("build keyrail: %v\n%s", err, out)
	}
	m.Run()
}

// A stage is a group, its topic and the service that its members call.
type stage struct {
	*service
	t       *testing.T
	brokers []string
	names   retrytopics.Names
	client  *kgo.Client

	announced int // the repeats that a drain has said would come
	// stopTraffic returns how many records each key has had.
	stopTraffic func() int
}

// newStage starts the traffic, which numbers each key's records from 0.
func newStage(t *testing.T) *stage {
	t.Parallel()
	id := "migration-" + rand.Text()[:8]
	s := &stage{service: newService(t), t: t, names: retrytopics.Names{Group: id + "-billing", Source: id + "-orders"}}
	if s.brokers = strings.Split(os.Getenv("KEYRAIL_TEST_BROKERS"), ","); s.brokers[0] == "" {
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
		s.must(err)
		t.Cleanup(cluster.Close)
		s.brokers = cluster.ListenAddrs()
	}
	var err error
	s.client, err = kgo.NewClient(kgo.SeedBrokers(s.brokers...), kgo.DefaultProduceTopic(s.names.Source),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1))
	s.must(err)
	t.Cleanup(s.client.Close)
	_, err = kadm.NewClient(s.client).CreateTopic(t.Context(), partitions, 1, nil, s.names.Source)
	s.must(err)

	s.must(s.produce(0))
	sent := 1
	stop := s.background(func(ctx context.Context) error {
		for ticks := time.Tick(100 * time.Millisecond); ; sent++ {
			select {
			case <-ctx.Done():
				return nil
			case <-ticks:
			}
			if err := s.produce(sent); err != nil {
				return err
			}
		}
	})
	s.stopTraffic = func() int { stop(); return sent }
	return s
}

func (s *stage) produce(number int) error {
	ctx, cancel := context.WithTimeout(context.Background(), stuckAfter)
	defer cancel()
	var records []*kgo.Record
	for key := range keys {
		records = append(records, &kgo.Record{
			Key: []byte(strconv.Itoa(key)), Value: []byte(strconv.Itoa(number)), Partition: int32(key % partitions),
		})
	}
	return s.client.ProduceSync(ctx, records...).FirstErr()
}

func (s *stage) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// background calls run, and returns a function that ends it and waits for it.
func (s *stage) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			s.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(stop)
	return stop
}

func (s *stage) newWorker(name string, balancer worker.Balancer, route worker.Route) *worker.Worker {
	route.Topic, route.DisableOutageGuard = s.names.Source, true
	route.Retry = retrytopics.List(200 * time.Millisecond).WithLimit(retrytopics.Forever)
	route.Handler = worker.HandlerFunc(func(_ context.Context, r *worker.Record) error { return s.handle(name, r.Key, r.Value) })
	w, err := worker.New(worker.Config{
		Brokers: s.brokers, Group: s.names.Group, Balancer: balancer, Routes: []worker.Route{route},
		CheckpointInterval: 200 * time.Millisecond,
		Logger:             slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
	})
	s.must(err)
	return w
}

// startKeyrail returns once the worker has handled a record.
func (s *stage) startKeyrail(name string, balancer worker.Balancer, route worker.Route) (stop func()) {
	stop = s.background(s.newWorker(name, balancer, route).Run)
	s.awaitWorkBy(name)
	return stop
}

func (s *stage) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), stuckAfter)
	s.t.Cleanup(cancel)
	return exec.CommandContext(ctx, binary,
		append(args, "--brokers", strings.Join(s.brokers, ","), "--group", s.names.Group, "--topic", s.names.Source)...)
}

// keyrail runs a command that must succeed.
func (s *stage) keyrail(args ...string) string {
	s.t.Helper()
	out, err := s.command(args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("keyrail %s: %v\n%s", args[0], err, out)
	}
	return string(out)
}

// finish stops the traffic and waits until all of it has been handled.
func (s *stage) finish() history {
	s.t.Helper()
	sent := s.stopTraffic()
	return s.await(fmt.Sprint(sent, " records of each key"), func(h history) bool { return len(h.handled) == sent*keys })
}
