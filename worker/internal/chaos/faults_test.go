//go:build integration && unix

package chaos

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type faultKind string

const (
	killed           faultKind = "kill -9"
	stopped          faultKind = "stop and start"
	frozen           faultKind = "freeze"
	cut              faultKind = "cut connection"
	stalled          faultKind = "stalled connection"
	brokerKilled     faultKind = "broker killed"
	coordinatorMoved faultKind = "coordinator moved"
)

// deal yields each of the kinds once, in random order, and then random ones
// until there have been enough.
func deal(random *rand.Rand, enough func() bool, kinds ...faultKind) iter.Seq[faultKind] {
	return func(yield func(faultKind) bool) {
		for _, i := range random.Perm(len(kinds)) {
			if !yield(kinds[i]) {
				return
			}
		}
		for !enough() {
			if !yield(kinds[random.IntN(len(kinds))]) {
				return
			}
		}
	}
}

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}

// noteFault enters a fault of a process, or with 0 of the cluster, that begins now.
func (g *group) noteFault(kind faultKind, process int) (over func()) {
	fmt.Fprintf(g.log, "%s FAULT %s, process %d\n", time.Now().Format(time.StampMilli), kind, process)
	return g.history.beginFault(kind, process)
}

// awaitCalls waits until every partition has a further call, from any process
// but one.
func (g *group) awaitCalls(ctx context.Context, except int) error {
	since := now()
	return g.await(ctx, "a call for each partition", func() bool { return g.history.allCalledSince(since, except) })
}

// torment makes one worker fail after another. The cluster's faults go on meanwhile.
func (g *group) torment(ctx context.Context, random *rand.Rand, enough func() bool) error {
	for kind := range deal(random, enough, killed, frozen, cut, stalled) {
		slot, delay, length := random.IntN(len(g.workers)), upTo(random, time.Second), upTo(random, 3*session/2)
		// The victim has work to lose, and the others may still be rebalancing.
		since, victim := now(), g.workers[slot]
		if err := g.await(ctx, "the next victim to make a call", func() bool { return g.history.calledSince(since, victim.id) }); err != nil {
			return err
		}
		if err := sleep(ctx, delay); err != nil {
			return err
		}
		if err := g.inflict(ctx, kind, slot, length); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
	}
	return g.awaitCalls(ctx, 0)
}

func (g *group) inflict(ctx context.Context, kind faultKind, slot int, length time.Duration) error {
	p := g.workers[slot]
	over := g.noteFault(kind, p.id)
	switch kind {
	case killed:
		p.kill()
		over()
		return g.start(slot)
	case stopped:
		if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
			return err
		}
		if <-p.ended; p.err != nil {
			return p.err
		}
		over()
		return g.start(slot)
	case frozen:
		if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
			return err
		}
		if err := sleep(ctx, session); err != nil {
			return err
		}
		if err := g.awaitCalls(ctx, p.id); err != nil {
			return err
		}
		over()
		return p.cmd.Process.Signal(syscall.SIGCONT)
	}
	if err := p.setLink(map[faultKind]linkState{cut: linkCut, stalled: linkStalled}[kind]); err != nil {
		return err
	}
	if err := sleep(ctx, length); err != nil {
		return err
	}
	over()
	return p.setLink(linkUp)
}

// torment kills brokers and moves coordinators, one fault at a time.
func (c *cluster) torment(ctx context.Context, random *rand.Rand, groups []*group, enough func() bool) error {
	for kind := range deal(random, enough, brokerKilled, coordinatorMoved) {
		node, delay := 1+random.Int32N(nodes), upTo(random, 4*time.Second)
		since := now()
		err := await(ctx, "a call for each partition of each group", func() bool {
			return !slices.ContainsFunc(groups, func(g *group) bool { return !g.history.allCalledSince(since, 0) })
		})
		if err != nil {
			return err
		}
		if err := sleep(ctx, delay); err != nil {
			return err
		}
		for _, g := range groups {
			g.noteFault(kind, 0)()
		}
		if kind == brokerKilled {
			err = c.killBroker(ctx, node)
		} else {
			err = c.moveCoordinators(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
	}
	return nil
}

// killBroker kills a node, starts it again once its partitions have other
// leaders, and waits until it is in sync.
func (c *cluster) killBroker(ctx context.Context, node int32) error {
	if err := c.node(ctx, "kill", node); err != nil {
		return err
	}
	err := c.awaitPartitions(ctx, "new leaders", func(_ string, p kmsg.MetadataResponseTopicPartition) bool {
		return p.Leader != node && p.Leader >= 0 && len(p.ISR) < nodes
	})
	if err != nil {
		return err
	}
	if err := c.node(ctx, "revive", node); err != nil {
		return err
	}
	err = c.awaitPartitions(ctx, "the node to be in sync", func(_ string, p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) == nodes })
	if err != nil {
		return err
	}
	// The node leads again, so that its next death matters too.
	return c.electPreferredLeaders(ctx, func(string) bool { return true })
}

// moveCoordinators gives every group and every transaction another coordinator.
func (c *cluster) moveCoordinators(ctx context.Context) error {
	var moves kadm.AlterPartitionAssignmentsReq
	coordinates := func(topic string) bool { return slices.Contains(coordinatorTopics, topic) }
	err := c.awaitPartitions(ctx, "the coordinators", func(topic string, p kmsg.MetadataResponseTopicPartition) bool {
		if coordinates(topic) {
			moves.Assign(topic, p.Partition, []int32{p.Leader%nodes + 1, (p.Leader+1)%nodes + 1, p.Leader})
		}
		return p.Leader > 0
	})
	if err != nil {
		return err
	}
	if len(moves) != len(coordinatorTopics) {
		return fmt.Errorf("found only %d of the topics %v", len(moves), coordinatorTopics)
	}
	err = await(ctx, "the reassignment to be accepted", func() bool {
		altered, err := c.admin.AlterPartitionAssignments(ctx, moves)
		return err == nil && altered.Error() == nil
	})
	if err != nil {
		return err
	}
	err = c.awaitPartitions(ctx, "the reassignment", func(topic string, p kmsg.MetadataResponseTopicPartition) bool {
		return !coordinates(topic) || slices.Equal(p.Replicas, moves[topic][p.Partition])
	})
	if err != nil {
		return err
	}
	return c.electPreferredLeaders(ctx, coordinates)
}

func (c *cluster) electPreferredLeaders(ctx context.Context, among func(topic string) bool) error {
	return c.awaitPartitions(ctx, "the preferred leaders", func(topic string, p kmsg.MetadataResponseTopicPartition) bool {
		if !among(topic) || p.Leader == p.Replicas[0] {
			return true
		}
		_, _ = c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil) // the next look shows whether it worked
		return false
	})
}
