package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

const (
	followEvery = 200 * time.Millisecond
	// A replay keeps as many letters queued as the workers finished in the last
	// lead, and at least leastLead. They report once a second.
	lead      = 3 * time.Second
	leastLead = 100
)

var errUnattended = errors.New("the group has no members left")

// A follower learns what becomes of replays, from the group's commits and the
// end of the dead-letter topic.
type follower struct {
	route  Route
	tally  Tally
	report func(Tally)

	open map[int32][]queuedReplay // unfinished, in control order
	// frontier is the last finished offset of each control partition. An open
	// replay below it is being retried, and must not hold up the rest.
	frontier map[int32]int64
	recent   []finishes // within the last lead

	read     []scan.Span // of the dead-letter topic
	deaths   map[originID]int
	oldest   map[partitionKey]int64 // the origin of each key's oldest new letter
	looked   time.Time
	attested time.Time // when the group was last known to have members
}

type queuedReplay struct {
	offset int64 // in the control topic
	origin originID
}

type finishes struct {
	at    time.Time
	count int
}

func newFollower(r Route, read []scan.Span, report func(Tally)) *follower {
	if report == nil {
		report = func(Tally) {}
	}
	return &follower{
		route: r, report: report, read: read, attested: time.Now(),
		open: map[int32][]queuedReplay{}, frontier: map[int32]int64{}, deaths: map[originID]int{}, oldest: map[partitionKey]int64{},
	}
}

// queued notes the letters whose commands have been committed.
func (f *follower) queued(letters []*Candidate, commands []*kgo.Record, dropped int) {
	for i, c := range letters {
		f.open[c.Origin.Partition] = append(f.open[c.Origin.Partition], queuedReplay{commands[i].Offset, idOf(c.Origin)})
	}
	f.tally.Queued += len(letters)
	f.tally.Dropped += dropped
	f.report(f.tally)
}

func (f *follower) unfinished() int { return f.tally.Queued - f.tally.Succeeded - f.tally.DiedAgain }

// room returns how many more letters may be queued now.
func (f *follower) room() int {
	finished, waiting := 0, 0
	for _, r := range f.recent {
		finished += r.count
	}
	for partition, open := range f.open {
		for i := len(open) - 1; i >= 0 && open[i].offset >= f.frontier[partition]; i-- {
			waiting++
		}
	}
	return max(finished, leastLead) - waiting
}

// isBehind reports whether an older record of c's key has died since the plan was made.
func (f *follower) isBehind(c *Candidate) bool {
	origin, died := f.oldest[c.key()]
	return died && c.Key != nil && origin < c.Origin.Offset
}

// await returns once done holds of what the workers have lately reported.
func (f *follower) await(ctx context.Context, done func() bool) error {
	return poll(ctx, func() (bool, error) {
		if time.Since(f.looked) >= followEvery {
			if err := f.look(ctx); err != nil {
				return false, err
			}
		}
		if done := done(); done || time.Since(f.attested) < lead {
			return done, nil
		}
		m, err := f.route.membership(ctx)
		if f.attested = time.Now(); err == nil && len(m.Members) == 0 {
			err = errUnattended
		}
		return false, err
	})
}

func (f *follower) look(ctx context.Context) error {
	// A replay's new letter is written in the checkpoint that finishes it, so this
	// order misses none.
	commits, err := f.route.fetchCommits(ctx)
	if err == nil {
		err = f.readDeaths(ctx)
	}
	if err != nil {
		return err
	}
	before := f.unfinished()
	for partition, open := range f.open {
		commit := commits[f.route.Names.Control()][partition]
		f.open[partition] = slices.DeleteFunc(open, func(q queuedReplay) bool {
			if !commit.Finished(q.offset) {
				return false
			}
			f.frontier[partition] = max(f.frontier[partition], q.offset)
			if f.deaths[q.origin] > 0 {
				f.deaths[q.origin]--
				f.tally.DiedAgain++
			} else {
				f.tally.Succeeded++
			}
			return true
		})
	}
	f.looked = time.Now()
	f.recent = slices.DeleteFunc(append(f.recent, finishes{f.looked, before - f.unfinished()}),
		func(r finishes) bool { return f.looked.Sub(r.at) > lead })
	f.report(f.tally)
	return nil
}

// readDeaths takes in the letters that have been written since it was last called.
func (f *follower) readDeaths(ctx context.Context) (err error) {
	f.read, err = f.route.readTail(ctx, f.read, func(record *kgo.Record, b retrytopics.Block) error {
		if !b.IsCopy() {
			return nil
		}
		if b.Failure.Replays > 0 {
			f.deaths[idOf(b.Origin)]++
		}
		if origin, known := f.oldest[keyOf(record)]; record.Key != nil && (!known || b.Origin.Offset < origin) {
			f.oldest[keyOf(record)] = b.Origin.Offset
		}
		return nil
	})
	return err
}
