// Package e2e tests the worker through its public API and through Kafka.
//
// Scenarios run on kfake, and under the build tag synctests on fake time.
// Under the build tag integration they run in real time on the brokers in
// KEYRAIL_TEST_BROKERS. The harness is in the files named harness_*.
package e2e

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// patience bounds each wait. Only a failing test uses it up.
	patience = 90 * time.Second

	// shortSession is the session timeout of the consumer protocol on both
	// brokers, and suits scenarios that wait for a dead worker's session.
	shortSession = 6 * time.Second
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// A cluster is the broker of one scenario. Its methods, like all the
// harness's, end the test on an error and belong to the test's goroutine.
type cluster struct {
	t       *testing.T
	Brokers []string
	Fake    *kfake.Cluster // nil on real Kafka
	Admin   *kadm.Client

	dial   dialFunc
	login  []kgo.Opt // of the harness's own clients
	client *kgo.Client
}

// scenario runs play in parallel on the broker that the build tags choose.
func scenario(t *testing.T, play func(*testing.T, *cluster)) {
	if !integration {
		kfakeScenario(t, setup{}, play)
		return
	}
	t.Parallel()
	play(t, realTimeCluster(t))
}

// A setup makes a kfake differ from the usual one.
type setup struct {
	options []kfake.Opt
	login   []kgo.Opt // for the harness's own clients
}

// kfakeScenario runs play in parallel on kfake under any build tags, for what
// the real broker is not set up to do.
func kfakeScenario(t *testing.T, s setup, play func(*testing.T, *cluster)) {
	t.Parallel()
	if !synctests {
		play(t, startKfake(t, s, new(net.Dialer).DialContext))
		return
	}
	synctest.Test(t, func(t *testing.T) {
		network := new(kfake.VirtualNetwork)
		s.options = append(slices.Clip(s.options), kfake.ListenFn(network.Listen), kfake.Ports(9092, 9093, 9094))
		play(t, startKfake(t, s, network.DialContext))
	})
}

// realTimeCluster returns the broker that the build tags choose, on loopback,
// where other processes can reach it.
func realTimeCluster(t *testing.T) *cluster {
	dial := new(net.Dialer).DialContext
	if !integration {
		return startKfake(t, setup{}, dial)
	}
	brokers := os.Getenv("KEYRAIL_TEST_BROKERS")
	if brokers == "" {
		t.Fatal("KEYRAIL_TEST_BROKERS is not set: run make test-integration, or set it to host:port")
	}
	return (&cluster{t: t, Brokers: strings.Split(brokers, ","), dial: dial}).connect()
}

func startKfake(t *testing.T, s setup, dial dialFunc) *cluster {
	fake, err := kfake.NewCluster(append([]kfake.Opt{
		kfake.NumBrokers(3),
		kfake.BrokerConfigs(map[string]string{
			"group.consumer.heartbeat.interval.ms": "500",
			"group.consumer.session.timeout.ms":    "6000",
		}),
	}, s.options...)...)
	if err != nil {
		t.Fatalf("start kfake: %v", err)
	}
	t.Cleanup(fake.Close)
	return (&cluster{t: t, Brokers: fake.ListenAddrs(), Fake: fake, dial: dial, login: s.login}).connect()
}

func (c *cluster) connect() *cluster {
	c.client = c.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	c.Admin = kadm.NewClient(c.client)
	c.must("reach the broker", c.client.Ping(c.Context()))
	return c
}

// NewClient returns a client that is closed with the test.
func (c *cluster) NewClient(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.Dialer(c.dial),
		kgo.MetadataMinAge(50 * time.Millisecond),
	}, c.login, options)...)
	c.must("open a client", err)
	c.t.Cleanup(client.Close)
	return client
}

// Context returns a context for one request.
func (c *cluster) Context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	c.t.Cleanup(cancel)
	return ctx
}

// Await returns once happened does.
func (c *cluster) Await(what string, happened func() bool) {
	c.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; !happened(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("waited %v for %s", patience, what)
		}
		time.Sleep(pause)
	}
}

func (c *cluster) must(doing string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", doing, err)
	}
}

// unique returns a name that no other run uses and that starts no other name.
func unique(kind string) string { return kind + "-" + strings.ToLower(rand.Text()[:8]) }
