package main

import (
	"fmt"
	"time"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

// leftOutRows is how many letters the table names for each obstacle. JSON has them all.
const leftOutRows = 5

// A resolveReport is what a replay or a skip was to do and has done. It is also
// what --json prints.
type resolveReport struct {
	DryRun    bool `json:"dry_run"`
	Letters   int  `json:"letters"`
	Parked    int  `json:"parked"`
	Overtaken int  `json:"overtaken"` // of Letters
	PastLimit int  `json:"past_limit"`

	Resolved  int  `json:"resolved"`
	Dropped   int  `json:"dropped"`
	Waited    bool `json:"waited"`
	Succeeded int  `json:"succeeded"`
	DiedAgain int  `json:"died_again"`

	LeftOut []leftOutJSON `json:"left_out"`

	gone int // of Parked
	res  *admin.Resolution
}

type leftOutJSON struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	show.KeyJSON
	Reason admin.Obstacle `json:"reason"`
}

func newResolveReport(res *admin.Resolution, dryRun bool) *resolveReport {
	r := &resolveReport{DryRun: dryRun, Letters: len(res.Letters), PastLimit: res.PastLimit, LeftOut: []leftOutJSON{}, res: res}
	for _, c := range res.Letters {
		if c.Parks {
			r.Parked++
		}
		if c.Gone {
			r.gone++
		}
		if c.Obstacle != "" {
			r.Overtaken++
		}
	}
	for _, c := range res.LeftOut {
		r.LeftOut = append(r.LeftOut, leftOutJSON{c.Origin.Partition, c.Origin.Offset, show.NewKeyJSON(c.Key), c.Obstacle})
	}
	return r
}

// sayIf adds a line of text to t.
func sayIf(t *show.Table, so bool, format string, args ...any) {
	if so {
		t.Add(fmt.Sprintf(format, args...))
	}
}

func (o *resolveOptions) describePlan(r *resolveReport) (t show.Table) {
	describeLeftOut(&t, r.res.LeftOut)
	sayIf(&t, o.replay && r.res.Earlier > 0, "The workers have yet to finish %s from an earlier replay.", countLetters(r.res.Earlier))
	switch {
	case r.Letters == 0 && len(r.LeftOut) > 0:
		t.Add("That leaves nothing to replay.")
	case r.Letters == 0 && o.overtaken && !o.replay:
		t.Add("No overtaken dead letters match.")
	case r.Letters == 0:
		t.Add(o.filter.describeNone(false))
	case o.replay:
		pace := "with no limit on the rate"
		if o.rate > 0 {
			pace = fmt.Sprintf("at most %g a second", o.rate)
		}
		if seconds := float64(r.Letters) / o.rate; seconds >= 10 && seconds < 1e9 {
			pace += fmt.Sprintf(" (%v or more)", time.Duration(seconds)*time.Second)
		}
		t.Add(fmt.Sprintf("To replay: %s of %s, to group %s, %s.", countLetters(r.Letters), o.names.Source, o.names.Group, pace))
		sayIf(&t, r.Overtaken > 0, "Out of order: %s will, or may, run after a newer record of the same key.", countLetters(r.Overtaken))
		sayIf(&t, r.res.Exposed > 0, "The group is not paused, so newer records can overtake during the replay: 'keyrail pause' prevents that.")
		sayIf(&t, !r.res.Attended, "The group has no members: the letters will be queued, and run at full speed when a worker starts.")
	default:
		t.Add(fmt.Sprintf("To skip: %s of %s, which group %s will never handle.", countLetters(r.Letters), o.names.Source, o.names.Group))
	}
	sayIf(&t, r.Parked > r.gone, "Parked keys that wait for them: %d.", r.Parked-r.gone)
	sayIf(&t, r.gone > 0, "Parked keys whose letter is gone, counted among them: %d.", r.gone)
	sayIf(&t, r.PastLimit > 0, "--limit leaves %s for later.", countLetters(r.PastLimit))
	return t
}

func describeLeftOut(t *show.Table, letters []*admin.Candidate) {
	const overtakenCure = "--allow-overtaken replays such letters anyway, and 'keyrail dlq skip --only-overtaken' gives them up."
	for _, kind := range []struct {
		obstacle  admin.Obstacle
		why, cure string
	}{
		{admin.Overtaken, "overtaken by a newer record of the same key", overtakenCure},
		{admin.MaybeOvertaken, "perhaps overtaken: the source records or the commit that would tell are gone", overtakenCure},
		{admin.Behind, "behind an older letter of the same key that stays unresolved", "Replay or skip the older letters first, or widen the filter."},
	} {
		rows, count := show.Table{{"  PARTITION", "OFFSET", "KEY"}}, 0
		for _, c := range letters {
			if c.Obstacle != kind.obstacle {
				continue
			}
			if count++; count <= leftOutRows {
				rows.Add(fmt.Sprint("  ", c.Origin.Partition), fmt.Sprint(c.Origin.Offset), keyCell(c.Key))
			}
		}
		if count > 0 {
			t.Add(fmt.Sprintf("Left out: %s, %s.", countLetters(count), kind.why))
			*t = append(*t, rows...)
			sayIf(t, count > leftOutRows, "  and %d more, which --json lists", count-leftOutRows)
			t.Add(kind.cure)
			t.Add()
		}
	}
}

func (o *resolveOptions) describeOutcome(r *resolveReport) (t show.Table) {
	switch unfinished := r.Resolved - r.Succeeded - r.DiedAgain; {
	case !o.replay:
		t.Add(fmt.Sprintf("Skipped %s.", countLetters(r.Resolved)))
		sayIf(&t, r.Parked > 0 && !r.res.Attended, "Parked keys go on when a worker starts.")
	case r.Waited:
		t.Add(fmt.Sprintf("Replayed %s: %d succeeded, %d died again.", countLetters(r.Resolved), r.Succeeded, r.DiedAgain))
		sayIf(&t, unfinished > 0, "The other %d are queued, and will still run.", unfinished)
	default:
		t.Add(fmt.Sprintf("Queued %s for the workers: 'keyrail status' shows how far they have got.", countLetters(r.Resolved)))
	}
	sayIf(&t, r.Dropped > 0, "Passed over: %s that another run resolved, that expired, or whose key's older letter died again.", countLetters(r.Dropped))
	return t
}
