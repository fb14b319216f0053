package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyrail/keyrail/retrytopics"
)

// undoPatience bounds the resuming of what a failed drain has paused.
const undoPatience = 10 * time.Second

// A Drained is a route's status at the end of a drain.
type Drained struct {
	Status
	// Unpurged says why finished records remain in the side topics. They would run
	// again if keyrail came back after the commits of those topics had expired.
	Unpurged error
}

// A drain is one run of [Route.Drain].
type drain struct {
	Route
	deadline time.Time                     // zero for none
	began    groupCommits                  // at its first look
	attended bool                          // the group has had members
	sent     map[int32]retrytopics.Command // the last pause or drain that it has given each partition
}

// Drain makes the route safe to hand to a consumer that reads only the source:
// nothing is pending in its side topics, and nothing can be added to them.
//
// It lets the workers run until the work that was pending at its start is
// finished. It then stops each partition's reading of the source, so that no more
// can fail, and pauses it once it is empty. On success every partition is
// paused and has no call running, and the finished records have been purged. With
// no members or no side topics it only checks. If the last member leaves meanwhile,
// the pause is queued for its return.
//
// It fails when ctx ends, or as soon as waiting cannot help, and then resumes the
// partitions that it paused, unless it has seen someone else pause the route.
// progress may be nil; the statuses that it gets lack the dead letters and the
// source's ages.
func (r Route) Drain(ctx context.Context, progress func(Status)) (result Drained, err error) {
	var s Status
	d := drain{Route: r, sent: map[int32]retrytopics.Command{}}
	d.deadline, _ = ctx.Deadline()
	err = poll(ctx, func() (bool, error) {
		seen, err := r.backlogs(ctx)
		if err != nil {
			return false, err
		}
		if s = seen; progress != nil {
			progress(s)
		}
		return d.step(ctx, s)
	})
	if err == nil {
		s.Backlogs = slices.Clone(s.Backlogs) // progress may have kept them
		err = r.countLetters(ctx, s)
	}
	if result.Status = s; err == nil {
		if len(s.Members) > 0 && s.SideTopics {
			result.Unpurged = r.purge(ctx, s)
		}
		return result, nil
	}
	if undoErr := d.undo(ctx, s); undoErr != nil {
		return result, fmt.Errorf("%s; partitions are left paused, so run keyrail resume: %w", err.Error(), undoErr)
	}
	return result, err
}

// purge deletes what the workers have finished since they last purged.
func (r Route) purge(ctx context.Context, s Status) error {
	var upTo kadm.Offsets
	for _, topic := range (Plan{Names: r.Names, Tiers: s.Tiers, Hold: true, Timers: true, DLQ: true}).Topics() {
		for partition, c := range s.commits[topic] {
			if !c.Foreign && topic != r.Names.DLQ() {
				upTo.AddOffset(topic, partition, c.Offset(), -1)
			}
		}
	}
	deleted, err := kadm.NewClient(r.Client).DeleteRecords(ctx, upTo)
	return cmp.Or(err, deleted.Error())
}

// undo resumes the partitions that d has paused, unless that would reset a fuse.
func (d *drain) undo(ctx context.Context, s Status) error {
	partitions := slices.DeleteFunc(slices.Collect(maps.Keys(d.sent)), func(p int32) bool { return s.Partitions[p].Note.FuseBlown })
	if len(partitions) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoPatience)
	defer cancel()
	_, err := d.writeCommand(ctx, retrytopics.Resume, partitions)
	return err
}

func (d *drain) step(ctx context.Context, s Status) (done bool, err error) {
	if d.began == nil {
		d.began = s.commits
	}
	d.attended = d.attended || len(s.Members) > 0
	if slices.ContainsFunc(s.Partitions, func(p PartitionState) bool {
		return d.sent[p.Partition] == retrytopics.Drain && isPausing(p, s.Backlogs[p.Partition])
	}) {
		clear(d.sent) // someone else has paused the route, and that is not for a drain to lift
	}
	if err := d.obstacle(s); err != nil {
		return false, err
	}
	if len(s.Members) > 0 && s.hidden {
		return false, fmt.Errorf("no right to describe %s, so the workers cannot be paused: grant it, or stop the workers and drain again to check", d.Names.Control())
	}
	if !d.attended || !s.SideTopics {
		return true, nil // work would have been an obstacle
	}
	if err := d.CheckControl(s.Survey); err != nil {
		return false, err
	}
	// No partition should stand idle while another works off a long backlog.
	patient := slices.ContainsFunc(s.Partitions, func(p PartitionState) bool {
		return s.Backlogs[p.Partition].firstOrigin < d.began[d.Names.Source][p.Partition].Next
	})
	commands := map[retrytopics.Command][]int32{}
	done = true
	for i, p := range s.Partitions {
		b := s.Backlogs[i]
		switch pausing := isPausing(p, b); {
		case b.busy() && (pausing && d.sent[p.Partition] != "" || !pausing && !patient && !isDraining(p, b)):
			commands[retrytopics.Drain] = append(commands[retrytopics.Drain], p.Partition)
			d.sent[p.Partition] = retrytopics.Drain
		case !b.busy() && !pausing && !patient:
			commands[retrytopics.Pause] = append(commands[retrytopics.Pause], p.Partition)
			d.sent[p.Partition] = retrytopics.Pause
		}
		done = done && !b.busy() && (p.Still && b.Queued == "" || len(s.Members) == 0 && isPausing(p, b))
	}
	for command, partitions := range commands {
		if _, err := d.writeCommand(ctx, command, partitions); err != nil {
			return false, err
		}
	}
	return done, nil
}

// isPausing reports whether a partition is paused once its commands are obeyed.
func isPausing(p PartitionState, b Backlog) bool {
	return b.Queued == retrytopics.Pause || p.Paused && b.Queued == ""
}

func isDraining(p PartitionState, b Backlog) bool {
	return b.Queued == retrytopics.Drain || p.Draining && b.Queued == ""
}

// busy reports whether the side topics have work. The commit is asked too, since
// it knows of records that have been lost or that the client may not see.
func (b Backlog) busy() bool {
	return b.claimed || b.WaitingKeys+b.Retrying()+b.Scheduled+b.Replays > 0
}

// obstacle says why waiting cannot help, if that is so.
func (d *drain) obstacle(s Status) error {
	reasons := Reasons{}
	for i, p := range s.Partitions {
		if reason := d.obstacleIn(s, p, s.Backlogs[i]); reason != "" {
			reasons[p.Partition] = reason
		}
	}
	if len(reasons) > 0 {
		return errors.New(reasons.String())
	}
	return nil
}

func (d *drain) obstacleIn(s Status, p PartitionState, b Backlog) string {
	switch {
	case p.Note.Halted != "" && b.busy():
		return "halted: " + p.Note.Halted
	case p.Note.Halted != "" && s.SideTopics && !p.Still:
		return "halted with nothing pending, so it cannot be paused: stop the workers, and drain again to check"
	case !b.busy():
		return ""
	case !s.SideTopics:
		return "its commit has work pending in side topics that cannot be found: check the side-topic template and your rights"
	case b.ParkedKeys > 0 && b.Replays == 0:
		return "keys are parked: resolve their dead letters with keyrail dlq replay or keyrail dlq skip"
	case len(s.Members) == 0:
		return "work is pending and the group has no members: start the workers"
	case p.Note.FuseBlown && b.Queued != retrytopics.Resume:
		return "work is pending and the fuse has blown: fix the cause, and run keyrail resume"
	case isPausing(p, b) && d.sent[p.Partition] == "" && b.Replays == 0 && b.WaitingKeys+b.Retrying()+b.Scheduled > 0:
		return "work is pending and it is paused: run keyrail resume"
	case !d.deadline.IsZero() && b.LastScheduled.After(d.deadline):
		return fmt.Sprintf("records are scheduled until %s, after the time-out: allow longer, or drain again then",
			s.Total().LastScheduled.UTC().Format(time.RFC3339))
	}
	return ""
}
