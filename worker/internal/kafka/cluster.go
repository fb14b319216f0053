// Package kafka is the worker's I/O: group membership and its lease, reads
// from any log at any offset, and checkpoints.
package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/keyrail/keyrail/retrytopics"
)

const connectTimeout = 10 * time.Second

// Options says how to reach the cluster, and as which group.
type Options struct {
	Brokers       []string
	Group         string
	ClientOptions []kgo.Opt
	// MaxBatchBytes is the most that a fetched batch may decompress to.
	MaxBatchBytes int
	// SpareBytes is for keeping large batches decompressed, and as much again for
	// large fetches.
	SpareBytes int
	Logger     *slog.Logger
}

// A Cluster is a worker's connection to Kafka. It and all that it returns are
// safe for concurrent use, unless they say otherwise.
type Cluster struct {
	opts Options
	log  *Throttled

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	client   *kgo.Client // for requests that are answered at once
	poller   *kgo.Client // for long polls, which block their connection
	topology topology
	fetcher  fetcher
	loader   loader
}

// Connect returns a cluster once one of its brokers has answered.
func Connect(ctx context.Context, opts Options) (_ *Cluster, err error) {
	c := &Cluster{opts: opts, log: Throttle(opts.Logger, 1)}
	c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	// Offsets go by topic name, which their newer versions drop.
	byName := capVersions(map[kmsg.Key]int16{kmsg.OffsetFetch: 9, kmsg.OffsetCommit: 9})
	if c.client, err = c.newClient(byName, kgo.MaxDecompressBatchBytes(opts.MaxBatchBytes)); err != nil {
		return nil, err
	}
	if c.poller, err = c.newClient(); err != nil {
		return nil, err
	}
	ping, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := c.client.Ping(ping); err != nil {
		return nil, fmt.Errorf("cannot reach Kafka at %s; check the address, and any TLS and SASL settings: %w", strings.Join(opts.Brokers, ","), err)
	}
	c.topology.init(c)
	c.fetcher.init(c)
	c.tasks.Go(c.topology.watch)
	return c, nil
}

// Client returns a client for administrative requests.
func (c *Cluster) Client() *kgo.Client { return c.client }

func (c *Cluster) names() retrytopics.Names { return retrytopics.Names{Group: c.opts.Group} }

// Close ends all requests and waits for the goroutines that made them.
func (c *Cluster) Close() {
	c.cancel()
	c.fetcher.close()
	c.tasks.Wait()
	for _, cl := range []*kgo.Client{c.client, c.poller} {
		if cl != nil {
			cl.Close()
		}
	}
}

// newClient puts the worker's own options last, so that they win.
func (c *Cluster) newClient(own ...kgo.Opt) (*kgo.Client, error) {
	defaults := []kgo.Opt{kgo.ClientID("keyrail"), kgo.DisableClientMetrics(), kgo.MetadataMinAge(100 * time.Millisecond)}
	required := []kgo.Opt{
		kgo.SeedBrokers(c.opts.Brokers...), kgo.WithContext(c.ctx),
		kgo.BrokerMaxReadBytes(int32(c.opts.MaxBatchBytes + 100<<20)),
	}
	cl, err := kgo.NewClient(slices.Concat(defaults, c.opts.ClientOptions, required, own)...)
	if err != nil {
		return nil, fmt.Errorf("configure the Kafka client: %w", err)
	}
	return cl, nil
}

func capVersions(caps map[kmsg.Key]int16) kgo.Opt {
	versions := kversion.Stable()
	for key, version := range caps {
		versions.SetMaxKeyVersion(key.Int16(), version)
	}
	return kgo.MaxVersions(versions)
}

// Sleep waits for d and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-t.C:
		return true
	}
}

// Backoff returns the pause after the nth failure in a row, counted from zero:
// a few milliseconds at first, and a second at most.
func Backoff(n int) time.Duration { return min(4*time.Millisecond<<min(n, 8), time.Second) }

// Signal wakes the goroutine that receives from ch, now or when it next does.
// ch must have room for one.
func Signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
