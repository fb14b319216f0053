package kafka

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A lease is the time up to which the coordinator cannot have given the
// worker's partitions away for its silence. franz-go reports a lost membership
// only when it learns of it, which for a worker that is frozen or cut off is
// long after; the lease runs out on the worker's own clock.
type lease struct {
	group   *Group
	epoch   time.Time
	until   atomic.Int64 // since epoch
	due     chan struct{}
	classic atomic.Bool // the group uses the protocol from before KIP-848

	beat     atomic.Int64 // when the last KIP-848 heartbeat that was answered was sent, since epoch
	troubled atomic.Bool  // the group's client has lost a connection since
}

func (l *lease) init(g *Group) { l.group, l.epoch, l.due = g, time.Now(), make(chan struct{}, 1) }

// Leased reports whether calls may start.
func (g *Group) Leased(now time.Time) bool {
	return now.Sub(g.lease.epoch) < time.Duration(g.lease.until.Load())
}

// OnBrokerWrite sees which protocol franz-go has settled on.
func (l *lease) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.JoinGroup.Int16() {
		l.classic.Store(true)
	}
}

// OnBrokerE2E follows franz-go's KIP-848 heartbeats, which alone keep the session.
func (l *lease) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	switch {
	case e2e.Err() != nil:
		l.troubled.Store(true)
	case key == kmsg.ConsumerGroupHeartbeat.Int16():
		l.beat.Store(int64(time.Since(l.epoch) - e2e.DurationE2E()))
		if l.troubled.Swap(false) {
			Signal(l.due)
		}
	}
}

// OnBrokerConnect notes a failure that no request lives to report.
func (l *lease) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		l.troubled.Store(true)
	}
}

// start returns when the term that a proof earns begins. While KIP-848
// heartbeats fail, the session runs out although proofs still succeed.
func (l *lease) start(asked time.Time) time.Duration {
	if l.troubled.Load() && !l.classic.Load() {
		return min(asked.Sub(l.epoch), time.Duration(l.beat.Load()))
	}
	return asked.Sub(l.epoch)
}

func (l *lease) renew() {
	g := l.group
	ctx, session := g.cluster.ctx, g.opts.SessionTimeout
	// Under KIP-848 a proof does not restart the session, which began at the last
	// heartbeat, so the lease is shorter than the session.
	term := session * 2 / 3
	timer := time.NewTimer(term)
	defer timer.Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-l.due:
			failures = 0
		case <-timer.C:
		}
		asked := time.Now()
		if err := l.prove(ctx, term); err != nil {
			if errors.Is(err, kerr.UnknownMemberID) { // franz-go may say so only after a drain
				l.until.Store(0)
			}
			timer.Reset(min(Backoff(failures), term/8))
			failures++
			if g.Joined() && !g.Leased(time.Now()) && failures > 8 && ctx.Err() == nil {
				g.cluster.log.Warn("cannot prove group membership; starting no calls", err)
			}
			continue
		}
		failures = 0
		timer.Reset(term / 4)
		before := time.Duration(l.until.Swap(int64(l.start(asked) + term)))
		if time.Since(l.epoch) >= before {
			g.opts.Leased()
		}
	}
}

// prove asks the coordinator whether the worker is a member.
func (l *lease) prove(ctx context.Context, timeout time.Duration) error {
	c := l.group.cluster
	m, ok := l.group.member()
	if !ok {
		return kerr.UnknownMemberID
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	fetch := kmsg.NewPtrOffsetFetchRequest()
	fetch.Groups = []kmsg.OffsetFetchRequestGroup{{
		Group: c.opts.Group, MemberEpoch: -1,
		Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: l.group.opts.Topics[0], Partitions: []int32{0}}},
	}}
	classic := l.classic.Load()
	if !classic {
		// A KIP-848 heartbeat could swallow an assignment; this checks the member too.
		fetch.Groups[0].MemberID, fetch.Groups[0].MemberEpoch = &m.id, m.generation
	}
	answer := c.client.RequestSharded(ctx, fetch)[0]
	if answer.Err != nil {
		return answer.Err
	}
	fetched := answer.Resp.(*kmsg.OffsetFetchResponse)
	code := fetched.ErrorCode
	if len(fetched.Groups) > 0 {
		code = fetched.Groups[0].ErrorCode
	}
	if code != 0 || !classic {
		return kerr.ErrorForCode(code)
	}

	// A coordinator that is still loading says yes to anyone's heartbeat, so this
	// one goes to the broker that has just shown that it has the group.
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.Generation = c.opts.Group, m.id, m.generation
	resp, err := req.RequestWith(ctx, c.client.Broker(int(answer.Meta.NodeID)))
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); !errors.Is(err, kerr.RebalanceInProgress) {
		return err
	}
	return nil
}
