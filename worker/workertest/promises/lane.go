package promises

import (
	"cmp"
	"iter"
	"slices"

	"github.com/keyrail/keyrail/worker"
)

// A lane is the produced records that must run one after another: those of a
// key, those of a partition, or a single record, by the route's order.
type lane struct {
	records []int32 // into Ledger.records, in offset order
	visits  []visit // in the order they started
}

// A visit is a call as its lane sees it.
type visit struct {
	*call
	place int // of its record in the lane

	// previous is the record's call before this one, or nil.
	previous *call
	// last says that the record has no later call.
	last bool
}

// lanes yields each lane once, in order of partition and key. A lane's slices
// are reused for the next.
func (l *Ledger) lanes() iter.Seq[lane] {
	return func(yield func(lane) bool) {
		// Chain each record's calls, oldest first. Zero ends a chain.
		first := make([]int32, len(l.records))
		next := make([]int32, len(l.calls))
		for i := len(l.calls) - 1; i >= 0; i-- {
			id := l.calls[i].record
			next[i], first[id] = first[id], int32(i+1)
		}

		var visits []visit
		for rest := l.sortedByLane(); len(rest) > 0; {
			n := 1
			for n < len(rest) && l.shareLane(rest[0], rest[n]) {
				n++
			}
			visits = visits[:0]
			for place, id := range rest[:n] {
				var previous *call
				for link := first[id]; link != 0; link = next[link-1] {
					c := &l.calls[link-1]
					visits = append(visits, visit{c, place, previous, next[link-1] == 0})
					previous = c
				}
			}
			slices.SortFunc(visits, func(a, b visit) int { return cmp.Compare(a.start, b.start) })
			if !yield(lane{rest[:n], visits}) {
				return
			}
			rest = rest[n:]
		}
	}
}

func (l *Ledger) sortedByLane() []int32 {
	ids := make([]int32, 0, l.totals.Produced)
	for id, r := range l.records {
		if r.produced {
			ids = append(ids, int32(id))
		}
	}
	slices.SortFunc(ids, func(a, b int32) int {
		ra, rb := &l.records[a], &l.records[b]
		if ra.partition != rb.partition {
			return cmp.Compare(ra.partition, rb.partition)
		}
		return cmp.Or(cmp.Compare(l.laneKey(a), l.laneKey(b)), cmp.Compare(ra.offset, rb.offset))
	})
	return ids
}

// laneKey tells the lanes of a partition apart. It is nullKey for a record
// that is a lane by itself.
func (l *Ledger) laneKey(id int32) int32 {
	switch l.route(id).Order {
	case worker.OrderPartition:
		return 0
	case worker.OrderNone:
		return nullKey
	default:
		return l.records[id].key
	}
}

func (l *Ledger) shareLane(a, b int32) bool {
	return l.records[a].partition == l.records[b].partition && l.laneKey(a) != nullKey && l.laneKey(a) == l.laneKey(b)
}

// settles reports whether v lets the next record of its lane start. A dead
// letter is read long after it is decided, so it counts from the call that
// gave up. In an outage, a last attempt that is made again was not the last.
func (l *Ledger) settles(v visit) bool {
	switch v.outcome {
	case done:
		return true
	case permanent:
		return l.records[v.record].finished
	case exhausted:
		return l.records[v.record].finished && (v.last || !l.outage || len(l.faults) > 0)
	default:
		return false
	}
}

// repeats reports whether v does again what its record's previous call did,
// as opposed to being the retry that the previous call asked for.
func (l *Ledger) repeats(v visit) bool {
	p := v.previous
	switch {
	case p == nil:
		return false
	case p.outcome == done || p.outcome == permanent || p.outcome == running:
		return true
	case v.attempt == p.attempt && (p.outcome == cancelled || l.outage):
		return false
	case p.outcome == exhausted:
		return true
	}
	// A new owner counts the attempts of a retry in place afresh.
	route := l.route(v.record)
	inPlace := route.SideTopics != worker.AllSideTopics || route.Order == worker.OrderPartition
	return v.attempt <= p.attempt && (!inPlace || v.attempt != 1)
}
