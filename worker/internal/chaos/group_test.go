//go:build integration && unix

package chaos

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

const partitions = 6

// A group is a consumer group with its source, its processes and its history.
type group struct {
	cluster  *cluster
	protocol string
	spec     spec
	names    retrytopics.Names
	producer *kgo.Client
	produced atomic.Int64
	history  history
	log      *os.File // of its processes and its faults

	workers [3]*process
}

// A process is a worker in a process of its own.
type process struct {
	id    int
	cmd   *exec.Cmd
	input io.Writer
	ended chan struct{} // closed once it has exited and all its events are in
	err   error
}

func (c *cluster) newGroup(t *testing.T, protocol string, settings spec) *group {
	suffix := "-" + strings.ToLower(rand.Text()[:8])
	g := &group{cluster: c, protocol: protocol, names: retrytopics.Names{Group: protocol + suffix, Source: "orders" + suffix}}
	settings.Brokers, settings.Group, settings.Topic = c.brokers, g.names.Group, g.names.Source
	g.spec = settings
	_, err := c.admin.CreateTopic(t.Context(), partitions, int16(len(c.brokers)), nil, g.names.Source)
	must(t, "create the source", err)
	g.producer = c.newClient(t, kgo.DefaultProduceTopic(g.names.Source), kgo.MaxBufferedRecords(1<<20), kgo.UnknownTopicRetries(-1))

	// The log outlives the test and the brokers.
	g.log, err = os.Create(filepath.Join(c.dir, protocol+".log"))
	must(t, "create the log", err)
	t.Logf("the workers' log is %s", g.log.Name())
	t.Cleanup(func() {
		for _, p := range g.workers {
			if p != nil {
				p.kill()
			}
		}
		g.log.Close()
	})
	must(t, "find the source", await(t.Context(), "the source to have leaders", func() bool {
		ends, err := c.admin.ListEndOffsets(t.Context(), g.names.Source)
		return err == nil && ends.Error() == nil && len(ends[g.names.Source]) == partitions
	}))
	for slot := range g.workers {
		must(t, "start a worker", g.start(slot))
	}
	return g
}

func (g *group) start(slot int) error {
	g.spec.Process++
	cmd, err := g.spec.command(context.Background())
	if err != nil {
		return err
	}
	p := &process{id: g.spec.Process, cmd: cmd, ended: make(chan struct{})}
	p.cmd.Stderr = g.log
	// A frozen process in the test's own process group could get that group a SIGHUP.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if p.input, err = p.cmd.StdinPipe(); err != nil {
		return err
	}
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	g.workers[slot] = p
	go func() {
		defer close(p.ended)
		var e event
		for events := bufio.NewReader(output); binary.Read(events, binary.NativeEndian, &e) == nil; {
			g.history.note(p.id, e)
		}
		p.err = p.cmd.Wait()
	}()
	return nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

func (p *process) setLink(state linkState) error {
	_, err := fmt.Fprintln(p.input, state)
	return err
}

// await is the package's, but ends at once if a process has exited unasked.
func (g *group) await(ctx context.Context, what string, happened func() bool) error {
	var died error
	err := await(ctx, what+" in the "+g.protocol+" group", func() bool {
		for _, p := range g.workers {
			select {
			case <-p.ended:
				died = fmt.Errorf("a worker of the %s group exited unasked: %v", g.protocol, p.cmd.ProcessState)
			default:
			}
		}
		return died != nil || happened()
	})
	if err != nil {
		return err
	}
	return died
}

// finish waits for lag 0 on the source and the side topics, and stops the workers.
func (g *group) finish(ctx context.Context) error {
	if err := g.await(ctx, "lag 0", func() bool { return g.drained(ctx) }); err != nil {
		return err
	}
	described, err := g.cluster.admin.DescribeConsumerGroups(ctx, g.names.Group)
	if serverSide := err == nil && len(described[g.names.Group].Members) > 0; serverSide != (g.spec.Balancer == worker.BalanceServerSide) {
		return fmt.Errorf("the %s group runs the other protocol: %+v", g.protocol, described)
	}
	for _, p := range g.workers {
		if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
			return err
		}
	}
	for _, p := range g.workers {
		if <-p.ended; p.err != nil {
			return fmt.Errorf("stop a worker: %w", p.err)
		}
	}
	return nil
}

func (g *group) drained(ctx context.Context) bool {
	topics := []string{g.names.Source, g.names.Hold()}
	for _, delay := range schedule.Tiers() {
		topics = append(topics, g.names.Tier(delay))
	}
	// Commits first: a checkpoint between the two requests adds lag, and never hides it.
	commits, commitErr := g.cluster.admin.FetchOffsets(kadm.RequireStable(ctx), g.names.Group)
	ends, endErr := g.cluster.admin.ListEndOffsets(ctx, topics...)
	if commitErr != nil || endErr != nil || ends.Error() != nil {
		return false
	}
	for _, topic := range topics {
		for partition := range int32(partitions) {
			commit, committed := commits.Lookup(topic, partition)
			if end, listed := ends.Lookup(topic, partition); !committed || !listed || commit.At != end.Offset {
				return false
			}
		}
	}
	return true
}
