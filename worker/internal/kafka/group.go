package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// GroupOptions says how to take part in the group.
type GroupOptions struct {
	Topics           []string
	Eager            bool // range assignment in place of cooperative-sticky
	ServerSide       bool // KIP-848
	SessionTimeout   time.Duration
	RebalanceTimeout time.Duration

	// These never overlap. Revoked holds up the hand-over until it returns; by
	// the time of Lost, the partitions may have another owner.
	Assigned, Revoked, Lost func(map[string][]int32)
	// Leased is called when an expired lease has been renewed.
	Leased func()
}

// A Group is a worker's membership of its consumer group. It only learns which
// partitions are the worker's: cursors read them and the Checkpointer commits.
type Group struct {
	cluster *Cluster
	opts    GroupOptions
	client  atomic.Pointer[kgo.Client]
	joined  atomic.Bool
	refused chan error
	lease   lease
}

// NewGroup returns a group that is yet to be joined.
func (c *Cluster) NewGroup(opts GroupOptions) *Group {
	g := &Group{cluster: c, opts: opts, refused: make(chan error, 1)}
	g.lease.init(g)
	return g
}

// Join starts to take part in the group. Close must follow if it succeeds.
func (g *Group) Join() error {
	c, o := g.cluster, g.opts
	balancer := kgo.CooperativeStickyBalancer()
	if o.Eager {
		balancer = kgo.RangeBalancer()
	}
	var admitted atomic.Bool
	opts := []kgo.Opt{
		kgo.ConsumerGroup(c.opts.Group), kgo.ConsumeTopics(o.Topics...), kgo.Balancers(balancer), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(o.SessionTimeout), kgo.RebalanceTimeout(o.RebalanceTimeout),
		// Members learn of a rebalance, and of new partitions, at these rates.
		kgo.HeartbeatInterval(min(o.SessionTimeout/4, 500*time.Millisecond)), kgo.MetadataMaxAge(metadataInterval),
		// A longer pause between tries at a heartbeat could use up the session.
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(Backoff(tries+4), o.SessionTimeout/8) }),
		kgo.WithHooks(&g.lease),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return nil, nil // this client fetches nothing
		}),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			admitted.Store(true)
			g.joined.Store(true)
			Signal(g.lease.due)
			o.Assigned(partitions)
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) { o.Revoked(partitions) }),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			g.joined.Store(false)
			o.Lost(partitions)
		}),
	}
	if o.ServerSide {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	client, err := c.newClient(opts...)
	if err != nil {
		return err
	}
	g.client.Store(client)
	c.tasks.Go(g.lease.renew)
	c.tasks.Go(func() {
		for {
			err := client.PollFetches(c.ctx).Err()
			if c.ctx.Err() != nil || errors.Is(err, kgo.ErrClientClosed) {
				return
			}
			if refusal := g.explain(err); refusal != nil && !admitted.Load() {
				g.refused <- refusal
				return
			}
			if err != nil {
				c.log.Warn("group membership was interrupted; joining again", err)
			}
		}
	})
	return nil
}

// explain names the cure for a refusal that joining again cannot overcome.
func (g *Group) explain(err error) error {
	var cure string
	switch {
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		cure = "grant Read on it"
	case errors.Is(err, kerr.InvalidSessionTimeout):
		cure = fmt.Sprintf("the session timeout of %v must lie between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms", g.opts.SessionTimeout)
	case errors.Is(err, kerr.InconsistentGroupProtocol), errors.Is(err, kerr.UnsupportedAssignor):
		cure = "use the balancer that its other members use, or stop them first"
	default:
		return nil
	}
	return fmt.Errorf("cannot join group %q; %s: %w", g.cluster.opts.Group, cure, err)
}

// Load is [Cluster.Load].
func (g *Group) Load(ctx context.Context, cfg core.Config) (map[core.Log]core.Stored, error) {
	return g.cluster.Load(ctx, cfg)
}

// Refused delivers an error if the worker can never join.
func (g *Group) Refused() <-chan error { return g.refused }

// Joined reports whether the worker is a member.
func (g *Group) Joined() bool { return g.joined.Load() }

// A member is the identity by which the coordinator fences a commit.
type member struct {
	id         string
	generation int32
}

// member returns the current identity. A commit without one would not be fenced.
func (g *Group) member() (m member, ok bool) {
	if client := g.client.Load(); client != nil {
		m.id, m.generation = client.GroupMetadata()
	}
	return m, m.id != "" && m.generation > 0
}

// Leave leaves the group, so that its partitions move at once. It gives up when
// ctx ends; they then move after the session timeout.
func (g *Group) Leave(ctx context.Context) error {
	defer g.joined.Store(false)
	return g.client.Load().LeaveGroupContext(ctx)
}

// Close releases the group's client. The cluster must have been closed, or it
// can wait for a broker that is gone.
func (g *Group) Close() { g.client.Load().Close() }
