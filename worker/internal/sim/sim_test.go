package sim

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

var (
	seeds = flag.Uint64("seeds", 3000, "how many seeds to simulate")
	first = flag.Uint64("first", 1, "the first of them")
	only  = flag.Uint64("seed", 0, "replay this seed alone, and print its steps")
)

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	if *only != 0 {
		if v := Run(*only, t.Output()); v != nil {
			t.Fatal(v)
		}
		return
	}
	shards := uint64(runtime.GOMAXPROCS(0))
	for shard := range shards {
		t.Run(fmt.Sprint("shard", shard), func(t *testing.T) {
			t.Parallel()
			failures := 0
			for seed := *first + shard; seed < *first+*seeds && failures < 5; seed += shards {
				if v := Run(seed, nil); v != nil {
					failures++
					t.Errorf("%v\nreplay: go test ./worker/internal/sim -run TestPromises -seed %d", v, seed)
				}
			}
		})
	}
}

func TestSeedReplaysItsRun(t *testing.T) {
	t.Parallel()
	var last string
	for seed := range uint64(20) {
		var a, b strings.Builder
		Run(seed, &a)
		Run(seed, &b)
		if a.String() != b.String() {
			t.Fatalf("two runs of seed %d differ", seed)
		}
		if a.String() == last {
			t.Fatalf("seed %d runs like the one before", seed)
		}
		last = a.String()
	}
}

func TestPlantedDefectsAreCaught(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name   string
		plant  plant
		breaks Promise
	}{
		{"a truncated hole list", truncatedHoles, NoLoss},
		{"recovery only to the last stable offset", recoveryToLastStable, KeyOrder},
		{"no release markers", noReleaseMarkers, Rewind},
		{"no fencing", noFencing, WrittenOnce},
		{"no checkpoint before a stop", noLastCheckpoint, NoRepeats},
		{"lost wake-ups", noTimer, Finishes},
		{"a clock that is a millisecond fast", fastClock, NeverEarly},
		{"no queue per key", noKeyOrder, KeyOrder},
		{"no byte budget", noByteBudget, BoundedMemory},
		{"no cap on waiting keys", noKeyCap, BoundedMemory},
		{"one waiting key stops the source", oneWaitingKey, Isolation},
		{"a scheduled record overtakes unread ones", noWaitForSource, KeyOrder},
		{"no delay", noDelay, NeverEarly},
		{"a call before its commit", noClaim, AtMostOnce},
		{"no park markers", noParkMarkers, KeyOrder},
		{"a pause that a new owner forgets", pauseForgotten, Pauses},
		{"a commit past unfinished replays", replaysForgotten, NoLoss},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			const most = 3000
			for seed := uint64(1); seed <= most; seed++ {
				w := newWorld(seed, drawScenario)
				w.plant = tc.plant
				if v := w.run(); v != nil && v.Promise == tc.breaks {
					t.Logf("seed %d: %v", seed, v)
					if v := Run(seed, nil); v != nil {
						t.Errorf("it fails without the defect too: %v", v)
					}
					return
				}
			}
			t.Errorf("none of %d seeds breaks %q", most, tc.breaks)
		})
	}
}
