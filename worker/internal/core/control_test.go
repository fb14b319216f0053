package core_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

func (f *fixture) command(c retrytopics.Command, name string, offset int64) {
	b, r := retrytopics.Block{Command: c}, core.Record{Timestamp: f.now.UnixMilli()}
	if name != "" {
		b.Origin = retrytopics.Origin{Topic: "t", Offset: offset}
		b.Failure = retrytopics.Failure{Attempts: 1, First: f.now, Cause: retrytopics.CausePermanent, Error: "x"}
		r.Key, r.Value = []byte(strings.TrimRight(name, "0123456789")), []byte(name)
	}
	r.Headers = b.Append(nil)
	f.write(core.Control, r)
	if f.Partition != nil {
		f.SideEnd(f.Mark(), core.Control, f.topic(core.Control).End)
	}
}

func TestAtMostOncePauseClaimsNothing(t *testing.T) {
	f := newFixture(t)
	f.cfg.AtMostOnce, f.cfg.Tiers, f.cfg.Schedule = true, false, retrytopics.List()
	f.command(retrytopics.Pause, "", 0)
	f.produce("a1", "b1", "c1")
	for range 3 { // three crashes during one pause; the fixture's runs have one record
		f.restart()
		f.wantCalls()
	}
	f.restart()
	f.command(retrytopics.Resume, "", 0)
	f.wantCalls("a1", "b1", "c1")
}

// The source's fetch is answered before the control log's second reading.
func (f *fixture) runSourceFirst() (calls []string) {
	for f.Status().Recovering {
		f.feed()
	}
	for _, r := range f.Reads(nil) {
		if t := f.topic(core.Source); r.Log == core.Source {
			f.Feed(core.Source, core.Run{Records: slices.Clone(t.records[r.From:]), Next: t.End})
		}
	}
	return f.run()
}

func TestCrashKeepsAReplayAheadOfItsKey(t *testing.T) {
	f := newFixture(t)
	f.restart()
	f.run()
	f.command(retrytopics.Replay, "a0", 0)
	c := f.next()
	f.finish(c)
	f.produce("a1")
	c = f.next()
	f.finish(c)
	f.restart()
	if got := f.runSourceFirst(); !slices.Equal(got, []string{"a0", "a1"}) {
		t.Errorf("after the crash: %v", got)
	}
}

func TestRetryNowActsOnceWhenTheClockStepsBack(t *testing.T) {
	f := newFixture(t)
	f.cfg.Schedule = retrytopics.List(time.Minute, time.Hour, time.Hour).WithJitter(0)
	f.restart()
	f.command(retrytopics.RetryNow, "", 0)
	f.wantCalls()
	f.wait(-5 * time.Second)
	f.failures["a1"] = 9
	f.produce("a1")
	f.wantCalls("a1")
	f.wait(time.Second)
	f.command(retrytopics.RetryNow, "", 0)
	f.wantCalls("a1")
}

func TestRetryNowActsOnceBehindWaitingReplays(t *testing.T) {
	f := newFixture(t)
	f.cfg.Schedule = retrytopics.List(time.Hour, time.Hour, time.Hour).WithJitter(0)
	f.limits.Bytes = 4096 // room for one replay
	f.failures["x0"], f.failures["a1"] = 99, 99
	f.restart()
	f.command(retrytopics.Replay, "x0", 0)
	f.command(retrytopics.Replay, "y0", 1)
	f.command(retrytopics.RetryNow, "", 0)
	f.run()
	f.wait(time.Second)
	f.produce("a1")
	f.wantCalls("a1") // it fails after the retry-now, and is due in an hour
	for i := range 3 {
		f.wait(time.Second)
		f.restart()
		if got := f.run(); slices.Contains(got, "a1") {
			t.Errorf("clean restart %d: %v, dead letters %d", i, got, len(f.topic(core.DLQ).records))
		}
	}
}

func TestResetOfAllTopicsTellsOfLostCommands(t *testing.T) {
	f := newFixture(t)
	f.failures["a0"] = 1
	f.restart()
	f.command(retrytopics.Pause, "", 0)
	f.command(retrytopics.Replay, "a0", 0)
	f.wantCalls("a0") // and waits for its retry
	for log, topic := range f.topics {
		f.reset(log, topic.End)
	}
	f.restart()
	f.wait(time.Hour)
	f.wantNotice("control")
}

func TestFailingReplaysDoNotHoldUpOtherKeysRetries(t *testing.T) {
	f := newFixture(t)
	f.cfg.Schedule = retrytopics.List(time.Second, time.Minute, time.Hour).WithJitter(0)
	big := core.Record{Key: []byte("a"), Value: make([]byte, 50<<10)}
	f.write(core.Source, big)
	f.failures[string(big.Value)], f.failures["a0"], f.failures["b1"] = 1, 99, 1
	f.produce("b1")
	f.restart()
	f.run()
	f.command(retrytopics.Replay, "a0", 7)
	f.wantCalls("a0")
	for s := 1; ; s++ {
		f.wait(time.Second)
		if slices.Contains(f.run(), "b1") {
			if s > 2 {
				t.Errorf("b1's retry of 1s came after %ds", s)
			}
			return
		}
	}
}

func TestPausedPartitionHasNothingRunnable(t *testing.T) {
	f := newFixture(t)
	f.command(retrytopics.Pause, "", 0)
	for i := range 100 {
		f.produce(fmt.Sprint("a", i))
	}
	f.restart()
	f.wantCalls()
	if l := f.Load(f.now, 100); l.Runnable > 0 {
		t.Errorf("%+v", l)
	}
}

func TestPauseOutlastsAChangeOfSideTopics(t *testing.T) {
	f := newFixture(t)
	f.command(retrytopics.Pause, "", 0)
	f.produce("a1")
	f.restart()
	f.wantCalls()
	f.cfg.DLQ, f.cfg.Tiers = false, false
	f.restart()
	if len(f.run()) > 0 || f.Halted() == nil {
		t.Error("the partition goes on without its control topic")
	}
	f.cfg.DLQ, f.cfg.Tiers = true, true
	f.produce("a2")
	f.restart()
	f.command(retrytopics.Resume, "", 0)
	f.wantCalls("a1", "a2")
}

func TestDrainFinishesWhatIsPendingAndReadsNoFurther(t *testing.T) {
	f := newFixture(t)
	f.failures["a1"] = 1
	f.produce("a1", "a2")
	f.restart()
	f.wantCalls("a1")
	f.command(retrytopics.Drain, "", 0)
	f.wantCalls()
	f.produce("a3", "b1")
	f.restart()
	f.wait(time.Minute)
	f.wantCalls("a1", "a2")
	f.command(retrytopics.Resume, "", 0)
	f.wantCalls("a3", "b1")
}
