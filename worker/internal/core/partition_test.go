package core_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

func TestPartitionOrderWaitsInPlaceThoughTiersExist(t *testing.T) {
	f := newFixture(t)
	f.cfg.Order, f.failures["a1"] = core.OrderPartition, 1
	f.produce("a1", "b1")
	f.restart()
	f.wantCalls("a1")
	f.wait(time.Second)
	f.wantCalls("a1", "b1")
	f.wantSettled()
}

func TestLongRetryAfterDoesNotBlockItsTier(t *testing.T) {
	f := newFixture(t)
	f.limits.Bytes, f.failures["b1"] = 1, 1 // room for one record of the tier
	f.produce("a1", "b1")
	f.restart()
	f.Finish(f.next(), core.Outcome{Verdict: core.Failed, After: 10 * time.Second}, f.now)
	f.wantCalls("b1")
	f.wait(time.Second)
	f.wantCalls("b1")
	f.wait(8 * time.Second)
	f.wantCalls()
	f.wait(time.Second)
	f.wantCalls("a1")
	f.wantSettled()
}

func TestCopyStampedInTheFutureRunsWhenDue(t *testing.T) {
	f := waitingFixture(t)
	f.topic(second).records[0].Timestamp += time.Hour.Milliseconds()
	f.restart()
	f.wantCalls()
	f.wait(time.Second)
	f.wantCalls("a1", "a2")
}

func TestHeldRecordsThatAreGoneBlockNoKey(t *testing.T) {
	f := waitingFixture(t)
	f.topic(core.Hold).records = nil
	f.wait(time.Second)
	f.wantCalls("a1")
	f.wantNotice("g.t.hold are gone")
	f.produce("a3")
	f.wantCalls("a3")
	f.wantSettled()
}

func TestHeldRecordsAreCountedAgainAfterARestart(t *testing.T) {
	f := waitingFixture(t)
	f.produce("a3", "a4")
	f.wantCalls()
	f.failures["a3"] = 1
	f.wait(time.Second)
	f.wantCalls("a1", "a2", "a3")
	// From the log's start, recovery meets finished records before their marker.
	f.reset(core.Source, f.topic(core.Source).Committed)
	f.reset(core.Hold, 0)
	f.restart()
	f.wantCalls()
	if s := f.Status(); s.HeldRecords != 1 || s.WaitingKeys != 1 {
		t.Errorf("want only a4 held, got %+v", s)
	}
}

func TestManyDrainingKeysShareOneReserve(t *testing.T) {
	f := newFixture(t)
	const keys = 100
	f.cfg.Lookahead = 1
	for _, n := range []string{"1", "2"} {
		for k := range keys {
			f.produce(fmt.Sprint(k, "k", n))
			f.failures[fmt.Sprint(k, "k1")] = 1
		}
	}
	f.restart()
	f.run()
	f.wait(time.Second)
	var heads []*core.Call
	for range keys {
		heads = append(heads, f.next())
	}
	f.limits.Bytes = 8000
	f.SetLimits(f.limits)
	for _, c := range heads {
		f.finish(c)
	}
	for f.Next(f.now, 0); f.feed(); {
		f.Next(f.now, 0)
	}
	if n := f.Status().BufferedBytes; n == 0 || n > f.limits.Bytes {
		t.Errorf("%d bytes are read back on a budget of %d", n, f.limits.Bytes)
	}
	if n := len(f.run()); n != keys {
		t.Errorf("%d held records ran, want %d", n, keys)
	}
	f.wantSettled()
}

func TestRecordTooLargeToCopyHaltsBelowItself(t *testing.T) {
	f := newFixture(t)
	large := "a" + strings.Repeat("2", 100)
	f.cfg.MaxCopyBytes, f.failures["a1"] = 100, 1
	f.produce("a1", large, "b1")
	f.restart()
	f.run()
	f.wantHalt("offset 1 has 102 bytes", "g.t.hold", "MaxRecordBytes")

	f.cfg.MaxCopyBytes = 200
	f.restart()
	f.wantCalls("b1")
	f.wait(time.Second)
	f.wantCalls("a1", large)
}

func TestCommitKnowsOfRecordsHeldJustBeforeAHalt(t *testing.T) {
	f := newFixture(t)
	f.cfg.Lookahead, f.cfg.MaxCopyBytes = 4, 100
	f.cfg.Order, f.failures = core.OrderNone, map[string]int{"a1": 1, "a2": 1}
	f.produce("a1")
	f.restart()
	f.wantCalls("a1")
	f.wait(time.Second / 2)
	f.produce("a2")
	f.wantCalls("a2")

	// The key now has two heads. a3 queues behind the first, and has to move
	// when a record arrives while the second waits.
	f.cfg.Order = core.OrderKey
	f.restart()
	f.wait(time.Second / 2)
	head := f.next()
	f.produce("a3")
	f.next()
	f.finish(head)
	f.produce("a" + strings.Repeat("4", 100))
	f.next()
	source := f.Snapshot(f.now, false).Commits[0]
	if c, err := offsets.Parse(source.Offset, source.Metadata); f.Halted() == nil || err != nil || c.Next != 3 || !c.Holding {
		t.Errorf("halted with %v and commit %+v, %v; want one that passes a3 and says it is held", f.Halted(), c, err)
	}
}

func TestAckFromATruncatedLogIsAnError(t *testing.T) {
	f := waitingFixture(t)
	f.produce("a3")
	f.next()
	f.Snapshot(f.now, false)
	if err := f.Acked([]int64{0}); err == nil || !strings.Contains(err.Error(), "g.t.hold") {
		t.Errorf("got %v, want an error that names the hold topic", err)
	}
}

func TestCancelledCallSpendsNoAttempt(t *testing.T) {
	f := waitingFixture(t)
	f.wait(time.Second)
	f.Finish(f.next(), core.Outcome{Verdict: core.Cancelled}, f.now)
	f.wantCalls()
	f.restart()
	if c := f.next(); string(c.Value) != "a1" || c.Attempt() != 2 {
		t.Errorf("next is attempt %d of %s, want attempt 2 of a1", c.Attempt(), c.Value)
	}
}

func TestDeepestQueueGoesFirst(t *testing.T) {
	f := newFixture(t)
	f.cfg.Lookahead = 8
	f.produce("a1", "b1", "c1", "a2", "a3")
	f.restart()
	f.Feed(core.Source, core.Run{Records: f.topic(core.Source).records, Next: 5})
	a1 := f.next()
	if !f.Ready() || f.Urgent() {
		t.Error("want b1 and c1 ready, and neither urgent")
	}
	f.wait(time.Second)
	if b1 := f.next(); f.Running() != 2 || f.Oldest() != a1 {
		t.Errorf("with %s and %s running, the count is %d and the oldest %s", a1.Value, b1.Value, f.Running(), f.Oldest().Value)
	}
	if f.finish(a1); !f.Urgent() {
		t.Error("a2 has a record behind it, and is not urgent")
	}
	if calls := f.run(); slices.Index(calls, "a2") != 0 {
		t.Errorf("called %v, want a2 before c1", calls)
	}
}

func TestSuccessfulRecordsAllocateNothing(t *testing.T) {
	records := make([]core.Record, 256)
	for i := range records {
		records[i] = core.Record{Key: fmt.Append(nil, i%50), Headers: []retrytopics.Header{{Key: "h"}}}
	}
	for _, lookahead := range []int{0, 64} {
		p := core.Recover(core.Config{Lookahead: lookahead}, core.Limits{Bytes: 1 << 26, WaitingKeys: 1}, nil)
		now, next := time.Now(), int64(0)
		allocs := testing.AllocsPerRun(20, func() {
			for i := range records {
				records[i].Offset = next
				next++
			}
			p.Feed(core.Source, core.Run{Records: records, Next: next, Bytes: 1 << 16})
			for c := p.Next(now, core.AllKinds); c != nil; c = p.Next(now, core.AllKinds) {
				p.Finish(c, core.Outcome{}, now)
			}
		})
		if done := p.Status().Succeeded; allocs > 0 || done != next {
			t.Errorf("lookahead %d: %v allocations per run, and %d of %d records done", lookahead, allocs, done, next)
		}
	}
}
