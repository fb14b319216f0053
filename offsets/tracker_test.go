package offsets_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keyrail/keyrail/offsets"
)

func wantProgress(t *testing.T, tr *offsets.Tracker, next int64, holes ...int64) {
	t.Helper()
	if got := tr.Progress(); got.Next != next || !slices.Equal(got.Holes, holes) {
		t.Fatalf("progress is %+v, want next %d and holes %v", got, next, holes)
	}
}

func TestCommitWaitsForTheLowestUnfinishedOffset(t *testing.T) {
	t.Parallel()
	tr := offsets.NewTracker(offsets.Progress{}, 0)
	slots := map[int64]offsets.Slot{}
	for _, offset := range []int64{1, 2, 4, 6} {
		slots[offset] = tr.Start(offset)
	}
	for _, step := range []struct{ finish, commit int64 }{{2, 1}, {6, 1}, {1, 4}, {4, 7}} {
		if tr.FinishedBelow(7) {
			t.Fatalf("all is finished before %d is", step.finish)
		}
		if tr.Finish(slots[step.finish]); tr.Progress().Offset() != step.commit {
			t.Fatalf("after %d the commit is %d, want %d", step.finish, tr.Progress().Offset(), step.commit)
		}
	}
	if !tr.FinishedBelow(7) || tr.FinishedBelow(8) {
		t.Error("want all finished below 7, and no further")
	}
}

func TestRecoveredHolesAreKeptUntilReadOrPassed(t *testing.T) {
	t.Parallel()
	tr := offsets.NewTracker(offsets.Progress{Next: 20, Holes: []int64{3, 7, 12}}, 0)
	if tr.Unread() != 3 || tr.Finished(3) {
		t.Fatal("want hole 3 to be read first, and unfinished")
	}
	tr.Finish(tr.Start(3))
	wantProgress(t, tr, 20, 7, 12)
	if tr.Unread() != 7 || !tr.Finished(4) {
		t.Fatal("want 4 finished, and 7 to be read next")
	}
	// Offset 7 has been compacted away.
	if tr.Finished(12) {
		t.Fatal("hole 12 counts as finished")
	}
	tr.Start(12)
	wantProgress(t, tr, 20, 12)
	if tr.Unread() != 20 {
		t.Errorf("%d is to be read next, want 20", tr.Unread())
	}
}

// The tracker is compared with a plain list, across restarts from its own
// commits, while it is kept as full as Fits allows.
func TestAdmittedHolesAlwaysFitACommit(t *testing.T) {
	t.Parallel()
	for seed, widest := range []int64{1, 300, 1 << 40} {
		rng := rand.New(rand.NewPCG(uint64(seed), 0))
		tr := offsets.NewTracker(offsets.Progress{}, 0)
		var holes []int64
		var next int64
		slots, refused := map[int64]offsets.Slot{}, 0
		for step := range 8000 {
			offset := next + rng.Int64N(widest)
			fits := tr.Fits(offset)
			if !fits {
				refused++
			}
			if fits && (len(holes) == 0 || rng.IntN(8) > 0) {
				slots[offset], holes, next = tr.Start(offset), append(holes, offset), offset+1
			} else {
				i := rng.IntN(len(holes))
				tr.Finish(slots[holes[i]])
				holes = slices.Delete(holes, i, i+1)
			}
			if step%200 != 0 {
				continue
			}
			c := offsets.Commit{
				Progress: tr.Progress(), Checkpoint: math.MaxUint64, Holding: true,
				Tiers: slices.Repeat([]time.Duration{30 * 24 * time.Hour}, offsets.MaxTiers),
			}
			parsed, err := offsets.Parse(c.Offset(), c.Metadata())
			if err != nil || len(c.Metadata()) > offsets.MaxMetadata {
				t.Fatalf("seed %d: %d characters of metadata, and error %v", seed, len(c.Metadata()), err)
			}
			if step%2000 == 0 {
				tr = offsets.NewTracker(parsed.Progress, 0)
				for _, hole := range holes {
					slots[hole] = tr.Start(hole)
				}
			}
			wantProgress(t, tr, next, holes...)
		}
		if refused == 0 {
			t.Errorf("seed %d never filled the commit", seed)
		}
	}
}
