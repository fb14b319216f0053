package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// Command writes a command to partition 0 of the control topic, for a dead
// letter if one is given.
func (g *group) Command(command retrytopics.Command, letters ...*kgo.Record) {
	g.t.Helper()
	r, block := new(kgo.Record), retrytopics.Block{}
	var own []retrytopics.Header
	for _, letter := range letters {
		for _, h := range letter.Headers {
			own = append(own, retrytopics.Header(h))
		}
		var err error
		own, block, err = retrytopics.Split(own)
		g.must("read a dead letter", err)
		r.Key, r.Value = letter.Key, letter.Value
	}
	block.Command = command
	for _, h := range block.Append(own) {
		r.Headers = append(r.Headers, kgo.RecordHeader(h))
	}
	g.ProduceTo(g.Names.Control(), 0, r)
}

// AwaitCommit waits until the commit of a topic's partition 0 is as wanted.
func (g *group) AwaitCommit(topic, what string, wanted func(offsets.Commit) bool) {
	g.t.Helper()
	g.Await(what, func() bool {
		commits, _ := g.Admin.FetchOffsets(g.Context(), g.Config.Group)
		stored, _ := commits.Lookup(topic, 0)
		c, err := offsets.Parse(stored.At, stored.Metadata)
		return err == nil && wanted(c)
	})
}

func (g *group) AwaitLetters(n int) []*kgo.Record {
	g.t.Helper()
	var letters []*kgo.Record
	g.Await(fmt.Sprint(n, " dead letters"), func() bool {
		if len(g.Topics(g.Names.DLQ())) > 0 {
			letters = g.Read(g.Names.DLQ())
		}
		return len(letters) >= n
	})
	return letters
}

// A deploy is a handler that fails by the records' plans until it is fixed.
type deploy struct {
	fixed atomic.Bool
	mu    sync.Mutex
	done  []string
}

func (d *deploy) Handle(ctx context.Context, r *worker.Record) error {
	if !d.fixed.Load() {
		if err := obey(ctx, r); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.done = append(d.done, fmt.Sprintf("%s%d%s", r.Key, r.Offset, strings.Repeat("'", r.Replays)))
	return nil
}

// Done lists the successes as key and offset, with a prime for each replay.
func (d *deploy) Done() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.done, " ")
}

func (d *deploy) Await(g *group, want string) {
	g.t.Helper()
	g.Await(want, func() bool { return len(d.Done()) >= len(want) })
	expectEqual(g.t, "successes", d.Done(), want)
}

func TestParkedKeyWaitsThroughARestartUntilItsLetterIsReplayedOrSkipped(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		var d deploy
		g := c.Group(1, worker.Route{Handler: &d, Concurrency: concurrency, Retry: quick, Park: true})
		gather := g.Metered()
		g.Produce(event("a", "permanent"), event("a", "ok"), event("b", "fail"), event("b", "ok"))
		w := g.Start()
		letters := g.AwaitLetters(2)
		g.AwaitCommitted(4)
		w.Stop()

		g.Produce(event("a", "ok"), event("c", "ok"))
		w = g.Start()
		d.Await(g, "c5")
		expectEqual(t, "parked keys", sumOf(gather(), "parked_keys"), 2)

		g.Command(retrytopics.Replay, letters[0])
		again := g.AwaitLetters(3)[2]
		expectEqual(t, "the replays of a letter that died again", header(again, "keyrail-replays"), "1")
		g.Command(retrytopics.Skip, letters[1])
		d.Await(g, "c5 b3")

		d.fixed.Store(true)
		g.Command(retrytopics.Replay, again)
		d.Await(g, "c5 b3 a0'' a1 a4")
		g.AwaitNoLag()
		expectEqual(t, "parked keys", w.Partitions()[0].ParkedKeys, 0)
		expectEqual(t, "replays", sumOf(gather(), "replayed"), 2)
	})
}

func TestReplaysRunDuringAPauseAheadOfTheirKeysRetry(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		var d deploy
		g := c.Group(1, worker.Route{Handler: &d, Concurrency: concurrency, Retry: retrytopics.List(time.Hour), MaxAge: 24 * time.Hour})
		g.Produce(event("a", "permanent"), event("a", "permanent"), event("a", "fail"), event("a", "ok"))
		w := g.Start()
		letters := g.AwaitLetters(2)
		g.AwaitCommitted(4)
		g.Command(retrytopics.Pause)
		g.AwaitCommit(g.Names.Control(), "the pause", func(c offsets.Commit) bool { return c.Next > 0 && c.Still })
		w.Stop()

		d.fixed.Store(true)
		g.Produce(event("b", "ok"))
		w = g.Start()
		g.Command(retrytopics.RetryNow)
		g.Command(retrytopics.Replay, letters[0])
		d.Await(g, "a0'")
		g.AwaitCommit(g.Names.Control(), "the replay", func(c offsets.Commit) bool { return c.Offset() == 3 })
		expectEqual(t, "paused after a restart", w.Partitions()[0].Paused, true)

		g.Command(retrytopics.Replay, letters[1])
		g.Command(retrytopics.Resume)
		g.AwaitNoLag()
		expectEqual(t, "successes of the key", strings.Replace(d.Done(), " b4", "", 1), "a0' a1' a2 a3")
	})
}

func TestPauseSentWhileNoWorkerRunsComesBeforeAnyCall(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{SideTopics: worker.DeadLetterOnly})
		w := g.Start()
		g.AwaitCommitted(0)
		w.Stop()
		g.Produce(distinctKeys(5, "ok")...)
		g.Command(retrytopics.Pause)
		g.Start()
		g.AwaitCommit(g.Names.Source, "the pause", func(c offsets.Commit) bool { return c.Still })
		expectEqual(t, "calls", g.Story(), "")
		g.Command(retrytopics.Resume)
		g.Finish()
	})
}

func TestResumeResetsABlownFuseWhichANoteShows(t *testing.T) {
	scenario(t, func(_ *testing.T, c *cluster) {
		var d deploy
		g := c.Group(1, worker.Route{Handler: &d, Fuse: worker.Fuse{DeadLetters: 2}})
		g.Produce(event("a", "permanent"), event("b", "permanent"), event("c", "permanent"))
		g.Start()
		g.AwaitNote("a blown fuse", func(n offsets.Note) bool { return n.FuseBlown })
		d.fixed.Store(true)
		g.Command(retrytopics.Resume)
		d.Await(g, "c2")
		g.AwaitNote("the note to be cleared", func(n offsets.Note) bool { return !n.FuseBlown })
	})
}

func TestHaltIsNotedForOperators(t *testing.T) {
	scenario(t, func(_ *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{SideTopics: worker.NoSideTopics})
		g.Produce(event("a", "permanent"))
		reason := g.Start().AwaitHalted()
		g.AwaitNote("the halt", func(n offsets.Note) bool { return n.Halted == reason && n.Member != "" })
	})
}

// AwaitNote waits until the note on partition 0 is as wanted.
func (g *group) AwaitNote(what string, wanted func(offsets.Note) bool) {
	g.t.Helper()
	g.Await(what, func() bool {
		commits, _ := g.Admin.FetchOffsets(g.Context(), g.Names.NotesGroup())
		stored, _ := commits.Lookup(g.Names.Source, 0)
		note, ok := offsets.ParseNote(stored.Metadata)
		return ok && wanted(note)
	})
}

func TestReplayThenResumeAfterABlownFuse(t *testing.T) {
	atEachConcurrency(t, func(_ *testing.T, c *cluster, concurrency int) {
		var d deploy
		g := c.Group(1, worker.Route{Handler: &d, Concurrency: concurrency, Fuse: worker.Fuse{DeadLetters: 2}})
		g.Produce(event("a", "permanent"), event("a", "permanent"), event("a", "ok"))
		g.Start()
		letters := g.AwaitLetters(2)
		g.AwaitNote("a blown fuse", func(n offsets.Note) bool { return n.FuseBlown })
		d.fixed.Store(true)
		g.Command(retrytopics.Replay, letters[0])
		g.Command(retrytopics.Replay, letters[1])
		g.Command(retrytopics.Resume)
		d.Await(g, "a0' a1' a2")
	})
}

func TestReplaySentWhileNoWorkerRunsComesFirst(t *testing.T) {
	atEachConcurrency(t, func(_ *testing.T, c *cluster, concurrency int) {
		var d deploy
		g := c.Group(1, worker.Route{Handler: &d, Concurrency: concurrency, Retry: retrytopics.List(time.Minute)})
		g.Produce(event("a", "permanent"))
		w := g.Start()
		letters := g.AwaitLetters(1)
		w.Stop()
		d.fixed.Store(true)
		g.Produce(event("a", "ok"))
		g.Command(retrytopics.Replay, letters[0])
		g.Start()
		d.Await(g, "a0' a1")
	})
}

func TestResumeWaitsOnlyOneScheduleForReplaysThatStillFail(t *testing.T) {
	fakeTimeScenario(t, func(_ *testing.T, c *cluster) {
		const letters = 300 // more than there is room for, and than trips the outage guard
		g := c.Group(1, worker.Route{Retry: retrytopics.List(10 * time.Second), Handler: worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
			if r.Replays == 0 {
				return worker.Permanent(errDeclined)
			}
			return errDeclined
		})})
		g.Config.MaxBufferedBytes = 1 << 20
		g.Produce(distinctKeys(letters, padded("", 100))...)
		w := g.Start()
		dead := g.AwaitLetters(letters)
		g.Command(retrytopics.Pause)
		for _, letter := range dead {
			g.Command(retrytopics.Replay, letter)
		}
		g.Command(retrytopics.Resume)
		g.AwaitLogged("resumes once the replays")
		g.Await("the resume", func() bool { return !w.Partitions()[0].Paused })
	})
}
