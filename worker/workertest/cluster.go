package workertest

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/publish"
)

// brokerPort is not Kafka's, so that a client that lacks the cluster's options
// cannot reach a real broker on the same machine.
const brokerPort = 1

// A Cluster is a Kafka broker in memory: franz-go's kfake, on a network that
// opens no socket. It ends with its test.
//
// Its methods, and those of a [Worker], end the test on an error, so they belong
// to the test's goroutine.
type Cluster struct {
	t         testing.TB
	clock     clock
	began     time.Time
	network   kfake.VirtualNetwork
	broker    *kfake.Cluster
	client    *kgo.Client
	publisher *publish.Publisher
	groups    map[string]*history

	ctx     context.Context // ends with the test, or when it is given up on
	end     context.CancelFunc
	runs    sync.WaitGroup
	running atomic.Int32 // workers
	idle    *idleness
}

// A clock is how a cluster waits on one kind of time.
type clock struct {
	patience           time.Duration
	longestPoll        time.Duration
	checkpointInterval time.Duration // if the test sets none
}

var (
	// A minute outlasts the default session timeout.
	realClock = clock{patience: time.Minute, longestPoll: 20 * time.Millisecond, checkpointInterval: 20 * time.Millisecond}
	fakeClock = clock{patience: time.Hour, longestPoll: time.Second}
)

// NewCluster returns a cluster on the real clock, for a handler that talks to a
// database or an HTTP server. Give its routes short retry delays. For any other
// handler, [Run] is faster.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	return newCluster(t, realClock, new(idleness))
}

func newCluster(t testing.TB, clock clock, idle *idleness) *Cluster {
	t.Helper()
	c := &Cluster{t: t, clock: clock, idle: idle, began: time.Now(), groups: map[string]*history{}}
	c.idle.restart()
	c.idle.setPatience(clock.patience)
	var err error
	c.broker, err = kfake.NewCluster(kfake.ListenFn(c.network.Listen), kfake.Ports(brokerPort), kfake.GroupMinSessionTimeout(0))
	c.must("start kfake", err)
	c.client, err = kgo.NewClient(append(c.ClientOptions(), kgo.SeedBrokers(c.Brokers()...), kgo.DisableClientMetrics())...)
	c.must("open a client", err)
	c.publisher, err = publish.New(publish.Config{Brokers: c.Brokers(), ClientOptions: append(c.ClientOptions(), kgo.ProducerLinger(0))})
	c.must("open a publisher", err)

	c.ctx, c.end = context.WithCancel(context.Background())
	closed := make(chan struct{})
	context.AfterFunc(c.ctx, func() {
		defer close(closed)
		c.runs.Wait()
		_ = c.publisher.Close() // each send has reported its own error
		c.client.Close()
		c.broker.Close()
	})
	t.Cleanup(func() {
		c.end()
		<-closed
	})
	return c
}

// Brokers returns the cluster's address. A client also needs
// [Cluster.ClientOptions] to reach it.
func (c *Cluster) Brokers() []string { return c.broker.ListenAddrs() }

// ClientOptions connects a publisher or a franz-go client of the test's own.
// Close that before the test ends.
func (c *Cluster) ClientOptions() []kgo.Opt { return []kgo.Opt{kgo.Dialer(c.network.DialContext)} }

// SetPatience sets how long workers may run with no record finishing before the
// test fails: by default an hour on the fake clock, and a minute on the real one.
func (c *Cluster) SetPatience(d time.Duration) { c.idle.setPatience(d) }

// CreateTopic creates a topic. One that is used without it gets one partition.
func (c *Cluster) CreateTopic(name string, partitions int) {
	c.t.Helper()
	c.enter()
	c.must("create a topic", retrytopics.CheckName(name))
	if partitions < 1 || partitions > math.MaxInt16 {
		c.t.Fatalf("workertest: %d partitions for topic %s: use 1 to %d", partitions, name, math.MaxInt16)
	}
	if c.broker.TopicInfo(name) != nil {
		c.t.Fatalf("workertest: topic %s exists already: call CreateTopic before Start, Send and Publish", name)
	}
	c.must("create topic "+name, c.broker.CreateTopic(name, int32(partitions), nil))
}

func (c *Cluster) ensureTopic(name string) {
	c.t.Helper()
	if c.broker.TopicInfo(name) == nil {
		c.CreateTopic(name, 1)
	}
}

// Send writes a record with that key for each value, in order.
func (c *Cluster) Send(topic, key string, values ...string) {
	c.t.Helper()
	if len(values) == 0 {
		c.t.Fatal("workertest: Send has no value to send: pass a topic, a key and at least one value")
	}
	records := make([]publish.Record, len(values))
	for i, value := range values {
		records[i] = publish.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
	}
	c.Publish(records...)
}

// Publish is [Cluster.Send] for records with headers, ids, due times or nulls.
func (c *Cluster) Publish(records ...publish.Record) {
	c.t.Helper()
	c.enter()
	ensured := map[string]bool{}
	for _, r := range records {
		if topic := publish.PriorityTopic(r.Topic, r.Priority); !ensured[topic] {
			c.ensureTopic(topic)
			ensured[topic] = true
		}
	}
	c.must("publish", c.publisher.Send(c.ctx, records...))
}

// Records returns the committed records of a topic, by partition and offset.
// Call [Worker.Wait] first, to see all that a handler emits.
func (c *Cluster) Records(topic string) []*worker.Record {
	c.t.Helper()
	c.enter()
	return c.read(topic)
}

func (c *Cluster) read(topic string) []*worker.Record {
	c.t.Helper()
	spans, err := scan.Resolve(c.ctx, c.client, scan.Range{Topic: topic, To: scan.Bound{Offset: math.MaxInt64}})
	c.must("read a topic", err)
	var records []*worker.Record
	c.must("read topic "+topic, scan.Read(c.ctx, c.client, spans, func(r *kgo.Record) error {
		record := &worker.Record{Topic: topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, worker.Header(h))
		}
		records = append(records, record)
		return nil
	}))
	return records
}

// enter begins each thing that the test does with the cluster.
func (c *Cluster) enter() {
	c.t.Helper()
	if c.ctx.Err() != nil {
		c.t.Fatal("workertest: the cluster has been shut down")
	}
	c.idle.restart()
}

func (c *Cluster) must(doing string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("workertest: %s: %v", doing, err)
	}
}
