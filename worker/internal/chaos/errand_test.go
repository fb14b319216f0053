//go:build integration && unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

// An errand is one run of a replay or a skip, in a process of its own.
type errand struct {
	Command retrytopics.Command
	Follow  bool
	// DiesAfter is the request after whose sending it is killed. The zero value is
	// a produce, so only Dies says whether.
	DiesAfter kmsg.Key
	Dies      bool
}

// verdict returns what the operators do with a letter. They skip one record in
// five, and if its replay would die, only once it has.
func verdict(offset int64, replays int) retrytopics.Command {
	if offset%5 == 0 && (offset%4 != 0 || replays > 0) {
		return retrytopics.Skip
	}
	return retrytopics.Replay
}

func (e *errand) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if e.Dies && key == e.DiesAfter.Int16() {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // it does not return
	}
}

// run is the operator's process.
func (e *errand) run(s spec) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Brokers...), kgo.WithHooks(e))
	if err != nil {
		return err
	}
	defer client.Close()
	route := admin.Route{Client: client, Names: retrytopics.Names{Group: s.Group, Source: s.Topic}}
	plan := route.PlanReplay
	if e.Command == retrytopics.Skip {
		plan = route.PlanSkip
	}
	// No letter expires, so a skip that found a key without one would be a fault.
	res, err := plan(ctx, admin.Selection{Match: func(l admin.Letter) bool {
		return l.Record.Offset < 0 || verdict(l.Origin.Offset, l.Failure.Replays) == e.Command
	}})
	switch {
	case err != nil || len(res.Letters)+len(res.LeftOut) == 0:
		return err
	case len(res.LeftOut) > 0:
		return fmt.Errorf("a letter that has parked its key is left out: %+v", res.LeftOut[0])
	}
	if _, err = route.Resolve(ctx, res, admin.Pace{Rate: 200, Follow: e.Follow}); errors.Is(err, admin.ErrTakenOver) {
		return nil
	}
	return err
}

// send runs an errand, and reports whether it has died as it was meant to.
func (o *operators) send(ctx context.Context, e errand) (died bool, err error) {
	cmd, err := spec{Brokers: o.cluster.brokers, Group: o.names.Group, Topic: o.names.Source, Errand: &e}.command(ctx)
	if err != nil {
		return false, err
	}
	out, err := cmd.CombinedOutput()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && e.Dies && !exit.Exited() {
		return true, nil
	} else if err != nil && ctx.Err() == nil {
		return false, fmt.Errorf("%s: %w: %s", e.Command, err, out)
	}
	return false, nil
}
