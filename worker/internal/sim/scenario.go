package sim

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

const (
	ms = time.Millisecond

	maxValueBytes = 120
	// smallCopyBytes is a size limit that only the longest records pass.
	smallCopyBytes = maxValueBytes - 10
	// ample is a limit that no run comes near.
	ample = 1 << 26
)

// A scenario is all that is decided before a run starts.
type scenario struct {
	config      core.Config
	schedules   []retrytopics.Schedule // each new worker takes one
	mixedOrders bool                   // and key order or none
	concurrency int
	batch       int // the most records of a key in one call, or zero
	guarded     bool
	operated    bool // an operator sends commands
	limits      core.Limits

	records  []record
	callTime time.Duration
	outages  []outage

	faults     []fault
	faultsLeft int
	faultGap   int // mean steps between two faults
	slowHops   int // one hop in this many is slow
}

// tight reports whether the byte budget or the room for holes can run out.
func (s *scenario) tight() bool { return s.limits.Bytes < ample || s.config.MaxHoleBytes != 0 }

func (s *scenario) String() string {
	return fmt.Sprintf("%d records, %+v, schedules %v, mixed orders %t, concurrency %d, batch %d, guarded %t, %+v, outages %v",
		len(s.records), s.config, s.schedules, s.mixedOrders, s.concurrency, s.batch, s.guarded, s.limits, s.outages)
}

// drawScenario leaves each feature out of many runs, because one kind of
// fault can mask another: any new owner cures a lost wake-up.
func drawScenario(rng *rand.Rand) scenario {
	s := scenario{
		config: core.Config{
			Names:        names,
			Partition:    3,
			Order:        pick(rng, core.OrderKey, core.OrderKey, core.OrderKey, core.OrderKey, core.OrderPartition, core.OrderNone),
			Tiers:        rng.IntN(5) > 0,
			Lookahead:    pick(rng, 0, 0, 1, 4, 32),
			MaxCopyBytes: ample,
		},
		concurrency: 1,
		guarded:     rng.IntN(4) > 0,
		limits:      core.Limits{Bytes: ample, WaitingKeys: pick(rng, 1, 3, ample, ample)},
		callTime:    pick(rng, 0, ms, 10*ms, 200*ms),
		faultsLeft:  pick(rng, 0, 1, 2, 4, 8),
		slowHops:    pick(rng, 5, 30, 1000),
	}
	s.config.DLQ = rng.IntN(2) == 0 || s.config.Tiers && rng.IntN(5) > 0
	s.config.SkipFailed = rng.IntN(2) == 0
	s.mixedOrders = s.config.Order == core.OrderNone && rng.IntN(2) == 0
	if s.config.Lookahead > 0 {
		s.concurrency = pick(rng, 1, 2, 8)
	}
	if rng.IntN(2) == 0 {
		s.limits.Bytes = drawBytes(rng)
	}
	if rng.IntN(4) == 0 {
		s.config.MaxHoleBytes = pick(rng, 1, 2, 8)
	}
	if rng.IntN(20) == 0 {
		s.config.MaxCopyBytes = smallCopyBytes
	}
	for range pick(rng, 1, 1, 3) {
		s.schedules = append(s.schedules, drawSchedule(rng))
	}
	s.records = drawRecords(rng)
	s.faultGap = len(s.records) * pick(rng, 1, 3, 8)
	for _, f := range allFaults {
		if rng.IntN(2) == 0 {
			s.faults = append(s.faults, f)
		}
	}
	for range pick(rng, 0, 0, 0, 1, 2) {
		from := time.Duration(rng.IntN(1000)) * ms
		s.outages = append(s.outages, outage{from, from + pick(rng, 50*ms, time.Second, 6*time.Second), pick(rng, core.Failed, core.Unavailable)})
	}
	drawOperator(rng, &s)
	drawFeatures(rng, &s)
	return s
}

func drawBytes(rng *rand.Rand) int { return pick(rng, 1, 2000, 6000, 20_000) }

func drawSchedule(rng *rand.Rand) retrytopics.Schedule {
	var delays []time.Duration
	for range pick(rng, 0, 1, 1, 2, 2, 2, 3, 3) {
		delays = append(delays, pick(rng, 5*ms, 40*ms, 300*ms, 2*time.Second))
	}
	s := retrytopics.List(delays...).WithImmediate(pick(rng, 0, 0, 0, 1)).WithJitter(pick(rng, 0, 0.1, 1))
	if len(delays) > 0 && rng.IntN(10) == 0 {
		return s.WithLimit(retrytopics.Forever)
	}
	return s
}

// drawRecords makes most runs short, since most faults need only a few
// records. The long ones have backlogs far beyond the budgets.
func drawRecords(rng *rand.Rand) []record {
	n, keys, failing := 2+rng.IntN(24), pick(rng, 1, 2, 3, 8), pick(rng, 2, 4, 10)
	if rng.IntN(25) == 0 {
		n, keys, failing = 120+rng.IntN(150), pick(rng, 1, 2, 10, 1000), pick(rng, 8, 40)
	}
	nulls, gap := rng.IntN(3) == 0, pick(rng, 0, 2*ms, 20*ms, 200*ms)
	records := make([]record, n)
	var at time.Duration
	for i := range records {
		r := &records[i]
		if rng.IntN(3) == 0 {
			at += time.Duration(rng.Int64N(int64(gap) + 1))
		}
		r.arrives, r.Timestamp = at, rng.Int64N(1<<41)-1
		if !nulls || rng.IntN(4) > 0 {
			r.Key = keyNumber(rng.IntN(keys))
		}
		if size := rng.IntN(maxValueBytes+20) - 10; size >= -5 {
			r.Value = []byte(strings.Repeat(string(rune('a'+i%26)), min(max(size, 0), maxValueBytes)))
		}
		if rng.IntN(8) == 0 {
			r.Headers = []retrytopics.Header{{Key: "keyrail-version", Value: []byte("9")}, {Key: "keyrail-release"}}
		}
		if rng.IntN(failing) == 0 {
			r.script = drawScript(rng)
		}
	}
	return records
}

// keyNumber returns the nth key. The second is empty, and the third is too
// long for the core to keep whole.
func keyNumber(n int) []byte {
	switch n {
	case 1:
		return []byte{}
	case 2:
		return []byte(strings.Repeat("long", 11))
	}
	return strconv.AppendInt([]byte("k"), int64(n), 10)
}

func drawScript(rng *rand.Rand) (script []core.Outcome) {
	for range pick(rng, 0, 1, 1, 1, 2, 3, 6) {
		o := core.Outcome{Verdict: core.Failed, Error: "failed"}
		if rng.IntN(12) == 0 {
			o.Verdict = core.Unavailable
		}
		if rng.IntN(6) == 0 {
			o.After = pick(rng, 2*ms, 33*ms, 110*ms, 450*ms)
		}
		script = append(script, o)
	}
	if rng.IntN(4) == 0 {
		// More than once, so that a repeat after a crash ends the same way.
		last := core.Outcome{Verdict: pick(rng, core.Permanent, core.Permanent, core.Skipped)}
		script = append(script, last, last)
	}
	return script
}
