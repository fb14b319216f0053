//go:build integration && unix

package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
)

// A life is a record's attempts as it came from the source, or in one replay.
type life struct {
	position
	replays int
}

// A stage is a life in its key's order, and what became of it.
type stage struct {
	life
	dies bool
	last int // the attempt that ends it

	ended             instant // when that first returned
	letters, receipts int
	resolved          instant // no later than its receipt was committed
}

// A review checks the history of a group that parks its keys. Each key's lives
// follow from its records, so its calls must walk along them.
type review struct {
	audit
	stages map[string][]*stage // by key
	index  map[life]int        // in its key's stages
}

func (o *operators) review(source, letters []*kgo.Record) (string, error) {
	v := &review{audit: audit{history: &o.history, source: map[position]*kgo.Record{}}, stages: map[string][]*stage{}, index: map[life]int{}}
	for _, r := range source {
		v.expect(r)
	}
	slices.SortFunc(v.calls, func(x, y call) int { return cmp.Compare(x.start, y.start) })
	resolved := v.readLetters(letters)
	repeats := v.walk()
	v.findOverlaps()
	finished := 0
	for _, s := range o.stills {
		finished = v.checkStill(s)
	}
	if finished == 0 || resolved[retrytopics.Replay] == 0 || resolved[retrytopics.Skip] == 0 {
		v.fail("the run was too idle to show anything")
	}
	return fmt.Sprintf("%d records finished at the last drain; letters resolved: %v; %d calls, %d rewinds, %d faults of workers",
		finished, resolved, len(v.calls), repeats, len(v.faults)), errors.Join(v.problems...)
}

// expect adds a source record's lives to its key.
func (v *review) expect(r *kgo.Record) {
	at, key, p := position{r.Partition, r.Offset}, string(r.Key), plan(r.Value[0])
	v.source[at] = r
	for replays := 0; ; replays++ {
		s := &stage{life: life{at, replays}, last: 1, ended: never, resolved: never}
		for p.outcomeOf(r.Offset, replays, s.last) == errDeclined && s.last < int(alwaysFails) { //nolint:errorlint // a permanent error wraps it
			s.last++
		}
		s.dies = p.outcomeOf(r.Offset, replays, s.last) != nil
		v.index[s.life], v.stages[key] = len(v.stages[key]), append(v.stages[key], s)
		if !s.dies || verdict(r.Offset, replays) == retrytopics.Skip {
			return
		}
	}
}

// find returns the stages of a life's key, and its place among them.
func (v *review) find(l life, sum uint32) (stages []*stage, at int, ok bool) {
	at, ok = v.index[l]
	if r := v.source[l.position]; ok && checksum(r.Key, r.Value) == sum {
		return v.stages[string(r.Key)], at, true
	}
	v.fail("%v should not exist, or has bytes that the source does not", l)
	return nil, 0, false
}

// readLetters gives the stages their letters and receipts, and counts the receipts.
func (v *review) readLetters(records []*kgo.Record) map[retrytopics.Command]int {
	resolved, letters := map[retrytopics.Command]int{}, map[position]*stage{}
	for _, r := range records {
		var headers []retrytopics.Header
		for _, h := range r.Headers {
			headers = append(headers, retrytopics.Header(h))
		}
		_, b, err := retrytopics.Split(headers)
		if err != nil {
			v.fail("offset %d of dead-letter partition %d: %v", r.Offset, r.Partition, err)
		} else if b.IsCopy() {
			if stages, at, ok := v.find(life{position{r.Partition, b.Origin.Offset}, b.Failure.Replays}, checksum(r.Key, r.Value)); ok {
				stages[at].letters++
				letters[position{r.Partition, r.Offset}] = stages[at]
			}
		}
		for _, offset := range b.Resolved {
			s := letters[position{r.Partition, offset}]
			if resolved[b.Command]++; s == nil || b.Command != verdict(s.offset, s.replays) {
				v.fail("a %s of offset %d in dead-letter partition %d was not asked for", b.Command, offset, r.Partition)
				continue
			}
			s.receipts, s.resolved = s.receipts+1, now()-instant(time.Since(r.Timestamp))
		}
	}
	return resolved
}

// walk checks that each call is of its key's present or next life, or else a rewind.
func (v *review) walk() (rewinds int) {
	type walker struct {
		at, floor int // no rewind passes a letter that has been resolved
		over      bool
		rewinds   int
		last      call
	}
	walkers := map[*stage]*walker{} // by the key's first stage
	for _, c := range v.calls {
		stages, at, ok := v.find(life{c.position, c.replays}, c.checksum)
		if !ok {
			continue
		}
		if walkers[stages[0]] == nil {
			walkers[stages[0]] = new(walker)
		}
		w, s := walkers[stages[0]], stages[at]
		switch before := stages[w.at]; {
		case at > w.at+1, at > w.at && !w.over:
			v.fail("%v has overtaken %v", s.life, before.life)
		case at > w.at && before.dies:
			if w.floor = at; c.start < before.resolved {
				v.fail("%v ran while %v had parked its key", s.life, before.life)
			}
		case at < w.floor:
			v.fail("%v ran again after a later letter, or its own, was resolved", s.life)
		case at == w.at && w.over && c.replays > 0 && c.process == w.last.process && c.start-w.last.end < instant(time.Second):
			v.fail("%v was replayed twice, with no recovery between", s.life)
		case at < w.at, at == w.at && w.over:
			rewinds++
			if w.rewinds++; w.rewinds > len(v.faults) {
				v.fail("%v is its key's rewind %d, with %d faults", s.life, w.rewinds, len(v.faults))
			}
		}
		w.last = c
		if w.at, w.over = at, c.attempt == s.last && c.end != never && !c.cancelled; w.over {
			s.ended = min(s.ended, c.end)
		}
	}
	return rewinds
}

// checkStill checks that a still had no calls but replays. After a drain, every
// record that the commits call finished must be through. It returns their number.
func (v *review) checkStill(s still) (finished int) {
	for _, c := range v.calls {
		if (c.replays == 0 || s.drained != nil) && c.start < s.to && c.end > s.from && !v.dead(c.process, s.from) {
			v.fail("%v ran on a route that was paused or drained", life{c.position, c.replays})
		}
	}
	for _, stages := range v.stages {
		for _, st := range stages {
			if !s.drained[st.partition].Finished(st.offset) {
				continue
			}
			if st.replays == 0 {
				finished++
			}
			if st.ended > s.from {
				v.fail("%v is lost, or was pending after a drain", st.life)
			} else if st.letters != st.receipts || st.letters > 1 || st.dies != (st.letters == 1) {
				v.fail("%v has %d letters and %d receipts", st.life, st.letters, st.receipts)
			}
		}
	}
	return finished
}
