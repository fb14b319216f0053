package publish_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/worker/publish"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err, is error, text string) {
	t.Helper()
	if err == nil || is != nil && !errors.Is(err, is) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error that is %v and says %q", err, is, text)
	}
}

// A cluster has topics under a prefix of their own.
type cluster struct {
	t       testing.TB
	fake    *kfake.Cluster // nil on a real Kafka
	brokers []string
	prefix  string
}

// newCluster uses the Kafka at KEYRAIL_TEST_BROKERS, if that is set.
func newCluster(t testing.TB, partitions int32, topics ...string) *cluster {
	brokers := os.Getenv("KEYRAIL_TEST_BROKERS")
	if brokers == "" {
		return newFake(t, partitions, topics...)
	}
	return (&cluster{t: t, brokers: strings.Split(brokers, ",")}).create(partitions, topics)
}

func newFake(t testing.TB, partitions int32, topics ...string) *cluster {
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(fake.Close)
	return (&cluster{t: t, fake: fake, brokers: fake.ListenAddrs()}).create(partitions, topics)
}

func (c *cluster) create(partitions int32, topics []string) *cluster {
	c.prefix = "publish-" + rand.Text()[:8] + "."
	admin := kadm.NewClient(c.client())
	for _, topic := range topics {
		_, err := admin.CreateTopic(c.t.Context(), partitions, -1, nil, c.prefix+topic)
		must(c.t, err)
		c.t.Cleanup(func() { _, _ = admin.DeleteTopic(context.Background(), c.prefix+topic) })
	}
	return c
}

func (c *cluster) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(c.brokers...), kgo.MetadataMinAge(100*time.Millisecond))...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) publisher(cfg publish.Config) *publish.Publisher {
	cfg.Brokers, cfg.TopicPrefix = c.brokers, c.prefix
	p, err := publish.New(cfg)
	must(c.t, err)
	c.t.Cleanup(p.Abort)
	return p
}

// read returns the first n committed records of topic.
func (c *cluster) read(topic string, n int) (records []*kgo.Record) {
	c.t.Helper()
	client := c.client(kgo.ConsumeTopics(c.prefix+topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Minute)
	defer cancel()
	for len(records) < n {
		records = append(records, client.PollRecords(ctx, n-len(records)).Records()...)
		must(c.t, ctx.Err())
	}
	return records
}

// expectValues checks all that a topic of one partition holds.
func (c *cluster) expectValues(topic string, want ...string) {
	c.t.Helper()
	must(c.t, c.publisher(publish.Config{}).Send(c.t.Context(), record(topic, "end")))
	var got []string
	for _, r := range c.read(topic, len(want)+1) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, append(want, "end")) {
		c.t.Errorf("%s starts with %q, want %q and the end", topic, got, want)
	}
}

// stall holds back the next produce request until resume is called.
func (c *cluster) stall() (stalled <-chan struct{}, resume func()) {
	arrived := make(chan struct{})
	ctx, resume := context.WithCancel(c.t.Context())
	c.fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.fake.DropControl()
		select {
		case <-arrived:
		default:
			close(arrived)
		}
		c.fake.SleepControl(func() { <-ctx.Done() })
		return nil, nil, false
	})
	return arrived, resume
}

func record(topic, value string) publish.Record {
	return publish.Record{Topic: topic, Key: []byte("k"), Value: []byte(value)}
}

func headers(r *kgo.Record, key string) (values []string) {
	for _, h := range r.Headers {
		if h.Key == key {
			values = append(values, string(h.Value))
		}
	}
	return values
}
