package sim

import (
	"slices"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A reader is the part of an owner that answers the partition's reads.
type reader struct {
	reads    []core.Read
	fetching []core.Log
	lent     map[core.Log][]core.Record // each log's last run
}

// notifyReaders follows a rise of some log's last stable offset.
func (w *world) notifyReaders() {
	for _, o := range w.owners {
		if o.phase == working {
			o.fetch()
		}
	}
}

func (o *owner) refreshReads() {
	if o.p.Hungry() {
		o.reads = o.p.Reads(o.reads[:0])
		for _, r := range o.reads {
			// A cursor reuses the slice once the partition asks for more.
			clear(o.lent[r.Log])
			delete(o.lent, r.Log)
		}
	}
	o.fetch()
}

// fetch starts a fetch for each read that the broker can answer.
func (o *owner) fetch() {
	for _, r := range o.reads {
		if l := o.w.broker.log(r.Log); r.From < min(l.lastStable(), r.To) && !slices.Contains(o.fetching, r.Log) {
			o.fetching = append(o.fetching, r.Log)
			o.after(o.w.latency(), func() { o.deliver(r.Log) })
		}
	}
}

// deliver answers the read of a log that is current when a fetch returns.
func (o *owner) deliver(id core.Log) {
	l := o.w.broker.log(id)
	o.fetching = slices.DeleteFunc(o.fetching, func(other core.Log) bool { return other == id })
	i := slices.IndexFunc(o.reads, func(r core.Read) bool { return r.Log == id })
	if o.phase != working || i < 0 || o.reads[i].From >= l.lastStable() {
		return
	}
	from := o.reads[i].From
	o.reads = slices.Delete(o.reads, i, i+1)
	if from < l.start {
		if !o.deposed() {
			o.w.fail(Finishes, "owner %d reads offset %d of %v, which is purged up to %d", o.id, from, l, l.start)
		}
		return
	}
	run := l.read(from, pick(o.w.rng, 1, 3, 20, 500))
	o.w.logf("owner %d reads %v from %d to %d", o.id, l, from, run.Next)
	if o.lent == nil {
		o.lent = map[core.Log][]core.Record{}
	}
	o.lent[id] = run.Records
	o.p.Feed(id, run)
	o.react()
}

// awaitsRecords reports whether records that the partition wants are on their
// way, or behind an open transaction.
func (o *owner) awaitsRecords() bool {
	return len(o.fetching) > 0 || slices.ContainsFunc(o.reads, func(r core.Read) bool { return r.Log != core.Source })
}

// listSideEnds tells the partition, time and again, where its side logs end.
func (o *owner) listSideEnds() {
	w, mark := o.w, o.p.Mark()
	for _, l := range o.logs()[1:] {
		w.after(w.latency(), func() {
			end := l.end
			o.after(w.latency(), func() {
				o.p.SideEnd(mark, l.id, end)
				o.react()
			})
		})
	}
	o.after(w.upTo(3*checkpointInterval), o.listSideEnds)
}
