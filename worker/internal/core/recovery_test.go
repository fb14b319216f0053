package core_test

import (
	"slices"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

func TestWaitingKeySurvivesARestart(t *testing.T) {
	f := waitingFixture(t)
	f.produce("a3", "b2")
	f.restart()
	if s := f.Status(); !s.Recovering || s.Unrecovered != 4 || f.Snapshot(f.now, true) != nil {
		t.Errorf("want recovery of two copies and their markers, and no snapshot meanwhile; got %+v", s)
	}
	f.wantCalls("b2")
	f.wait(time.Second)
	f.wantCalls("a1", "a2", "a3")
	f.wantSettled()
}

func TestEmptyPartitionGetsCommits(t *testing.T) {
	f := newFixture(t)
	f.restart()
	f.wantCalls()
	f.wantSettled()
	if cp := f.Snapshot(f.now, true); cp == nil || len(cp.Commits) != 4 {
		t.Errorf("a renewal is %+v, want commits of the source, the control log, the hold log and the tier", cp)
	}
}

func TestSeekBackRunsAfterPendingWork(t *testing.T) {
	f := waitingFixture(t)
	f.reset(core.Source, 0)
	f.restart()
	f.wantNotice("was reset", "offset 0")
	f.wantCalls("b1")
	f.wait(time.Second)
	f.wantCalls("a1", "a2", "a1", "a2")
	f.wantSettled()
}

func TestSeekToTheEndKeepsPendingWork(t *testing.T) {
	f := waitingFixture(t)
	f.produce("a3", "b2")
	f.reset(core.Source, 5)
	f.restart()
	f.wait(time.Second)
	f.wantCalls("a1", "a2")
	f.wantSettled()
}

func TestSeekPastTheEndHalts(t *testing.T) {
	f := waitingFixture(t)
	f.reset(core.Source, 4)
	f.restart()
	f.wantHalt("offset 4 of t, which ends at 3", "keyrail seek")
}

func TestResetOfEveryTopicToItsEndDropsPendingWorkAloud(t *testing.T) {
	f := waitingFixture(t)
	for log, topic := range f.topics {
		f.reset(log, topic.End)
	}
	f.produce("a3")
	f.restart()
	f.wantNotice("g.t.hold", "g.t.retry.1s", "none of the 2 offsets below")
	f.wantCalls("a3")
	f.wantSettled()
}

func TestResetOfEveryTopicToItsStartBlocksNoKey(t *testing.T) {
	f := waitingFixture(t)
	f.cfg.Schedule, f.failures["a1"] = f.cfg.Schedule.WithLimit(2), 1
	f.restart()
	f.wait(time.Second)
	f.wantCalls("a1") // which leaves two copies of it in the tier
	for log := range f.topics {
		f.reset(log, 0)
	}
	f.restart()
	f.wait(time.Second)
	calls := slices.DeleteFunc(f.run(), func(name string) bool { return name == "b1" })
	if want := []string{"a1", "a1", "a2", "a1", "a2"}; !slices.Equal(calls, want) {
		t.Errorf("called %v, want %v", calls, want)
	}
	f.wantSettled()
}

func TestCommitForAnotherSourceTopicHalts(t *testing.T) {
	f := waitingFixture(t)
	f.topic(core.Source).TopicID[0] = 99
	f.restart()
	f.wantHalt("another topic named t", "keyrail seek --group g --topic t --partition 0 --to earliest")
}

func TestRecreatedSourceStartsOverBehindPendingWork(t *testing.T) {
	f := waitingFixture(t)
	f.recreate(core.Source)
	f.produce("a9")
	f.restart()
	f.wantNotice("reading from offset 0")
	f.wait(time.Second)
	f.wantCalls("a1", "a2", "a9")
	f.wantSettled()
}

// damages are the ways in which a side log can fall out of step with the source.
var damages = map[string]struct {
	do   func(*fixture, core.Log)
	says string
}{
	"created again": {(*fixture).recreate, "has been deleted"},
	"reset":         {func(f *fixture, log core.Log) { f.reset(log, 0) }, "does not belong"},
	"trimmed":       {func(f *fixture, log core.Log) { f.topic(log).End++; f.topic(log).Start = f.topic(log).End }, "have been deleted"},
	"committed by another checkpoint": {func(f *fixture, log core.Log) {
		old := f.topic(log).Stored
		f.restart()
		f.run()
		f.topic(log).Stored = old
	}, "does not belong"},
}

func TestDamagedSideLogWithPendingRecordsHaltsUntilTheCure(t *testing.T) {
	t.Parallel()
	for name, damage := range damages {
		for topic, log := range map[string]core.Log{"g.t.hold": core.Hold, "g.t.retry.1s": second} {
			t.Run(topic+" "+name, func(t *testing.T) {
				f := waitingFixture(t)
				damage.do(f, log)
				f.produce("a3")
				f.restart()
				f.wantHalt("pending in "+topic, damage.says, "--to current")

				f.reset(core.Source, f.topic(core.Source).Committed)
				f.restart()
				f.wait(time.Second)
				if calls := f.run(); len(calls) < 2 || !slices.IsSorted(calls) || calls[len(calls)-1] != "a3" {
					t.Errorf("after the cure called %v, want what is left and then a3", calls)
				}
				f.wantSettled()
			})
		}
	}
}

func TestDamagedSideLogWithNothingPendingRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			f := waitingFixture(t)
			f.wait(time.Second)
			f.wantCalls("a1", "a2")
			damage.do(f, core.Hold)
			damage.do(f, second)
			f.restart()
			f.wantCalls()
			f.wantSettled()
		})
	}
}

func TestJunkInSideLogsIsPassedOverAndNamedOnce(t *testing.T) {
	f := waitingFixture(t)
	stray := retrytopics.Block{Origin: retrytopics.Origin{Topic: "t", Partition: 9}}
	f.write(second, core.Record{Key: []byte("a")})
	f.write(second, f.topic(core.Hold).records[0])
	f.write(core.Hold, f.topic(second).records[0])
	f.write(core.Hold, core.Record{Key: []byte("a"), Headers: stray.Append(nil)})
	f.produce("a3")
	f.restart()
	f.wantCalls()
	f.wait(time.Second)
	f.wantCalls("a1", "a2", "a3")
	f.wantNotice("offset 2 of g.t.retry.1s", "offset 3 of g.t.retry.1s", "offset 2 of g.t.hold", "offset 3 of g.t.hold")
	if n := f.Status().Junk; n != 4 {
		t.Errorf("counted %d junk records, want 4", n)
	}
	f.wantSettled()
}

func TestNewerFormatHalts(t *testing.T) {
	t.Parallel()
	for topic, log := range map[string]core.Log{"t": core.Source, "g.t.hold": core.Hold, "g.t.retry.1s": second} {
		t.Run("commit of "+topic, func(t *testing.T) {
			f := waitingFixture(t)
			f.topic(log).Metadata = "keyrail/2:"
			f.restart()
			f.wantHalt("commit of "+topic+":", "upgrade this worker")
		})
		if log == core.Source {
			continue // its headers are only data
		}
		t.Run("record of "+topic, func(t *testing.T) {
			f := waitingFixture(t)
			f.write(log, core.Record{Headers: []retrytopics.Header{{Key: "keyrail-version", Value: []byte("2")}}})
			f.restart()
			f.wantHalt("offset 2 of "+topic, "upgrade this worker")
		})
	}
}

func TestRetiredTierIsDrainedThenLetGo(t *testing.T) {
	f := waitingFixture(t)
	f.cfg.Schedule, f.failures["a2"] = retrytopics.List(time.Minute).WithJitter(0), 1
	f.restart()
	f.wait(time.Second)
	f.wantCalls("a1", "a2")
	if old, current := len(f.topic(second).records), len(f.topic(minute).records); old != 1 || current != 1 {
		t.Errorf("the old tier has %d records and the new one %d, want one each", old, current)
	}

	delete(f.topics, second)
	f.wait(time.Minute)
	f.wantCalls("a2")
	f.restart()
	f.wantCalls()
	if f.topics[second] != nil {
		t.Error("the drained tier is still in use")
	}
	f.wantSettled()
}

func TestRouteThatDropsItsTiersWithKeysWaitingHalts(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*core.Config){
		"in place":        func(c *core.Config) { c.Tiers = false },
		"partition order": func(c *core.Config) { c.Order = core.OrderPartition },
	} {
		t.Run(name, func(t *testing.T) {
			f := waitingFixture(t)
			change(&f.cfg)
			f.restart()
			f.wantHalt("pending in retry topics", "until no key is waiting")
		})
	}
}

func TestTierReaderSkipsWhatMayBePurged(t *testing.T) {
	f := newFixture(t)
	f.cfg.Lookahead, f.failures = 4, map[string]int{"a1": 1, "b1": 1, "c1": 1}
	f.produce("a1", "b1", "c1")
	f.restart()
	f.wantCalls("a1", "b1", "c1")
	f.wait(time.Second)
	f.next() // a1 is still running at the crash
	f.wantCalls("b1", "c1")

	f.restart()
	f.finish(f.next())
	f.checkpoint()
	f.topic(second).Start = f.topic(second).Committed
	f.wantCalls()
	f.wantSettled()
}

func TestMarkerThatFollowsTheListingLeavesNoLag(t *testing.T) {
	f := waitingFixture(t)
	f.wait(time.Second)
	f.wantCalls("a1", "a2")
	f.topic(core.Hold).End++ // a dead worker's record, in an open transaction
	f.restart()
	f.topic(core.Hold).End++ // the marker that aborts it
	f.wantCalls()
	f.wantSettled()
}

// holesFixture has crashed with a1 and c1 running, and b1 and d1 finished.
func holesFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.cfg.Lookahead = 1
	f.produce("a1", "b1", "c1", "d1")
	f.restart()
	for range 2 {
		f.next()
		f.finish(f.next())
	}
	f.checkpoint()
	f.produce("a2", "c2")
	return f
}

func TestHoleThatWasCompactedAwayBlocksNothing(t *testing.T) {
	f := holesFixture(t)
	f.topic(core.Source).records = f.topic(core.Source).records[1:]
	f.restart()
	f.wantCalls("c1", "a2", "c2")
	f.wantSettled()
}

func TestRecordsLostToRetentionAreCounted(t *testing.T) {
	f := holesFixture(t)
	f.topic(core.Source).Start = 5
	f.restart()
	f.wantCalls("c2")
	f.wantNotice("3 offsets of t below 5", "retention")
	if n := f.Status().Expired; n != 3 {
		t.Errorf("counted %d, want a1, c1 and a2", n)
	}
	f.wantSettled()
}
