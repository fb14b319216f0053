package sim

import (
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A fault strikes the partition's present owner between any two steps.
type fault struct {
	name   string
	strike func(*owner)
}

var allFaults = []fault{
	{"crash", (*owner).crash},
	{"cut-off", (*owner).cutOff},
	{"clean stop", (*owner).stop},
	{"hand-over at the drain deadline", func(o *owner) { o.stop(); o.cancelCalls() }},
	{"refused checkpoints", func(o *owner) { o.refusals = 1 + o.w.rng.IntN(3) }},
	{"unknown checkpoint", func(o *owner) { o.loseAck = true }},
	{"new budget", (*owner).resize},
	{"new concurrency", (*owner).retune},
	{"junk", (*owner).writeJunk},
}

func (w *world) injectFault() {
	if o := w.owner(); w.faultsLeft > 0 && len(w.faults) > 0 && o.phase != gone && w.oneIn(w.faultGap) {
		w.faultsLeft--
		f := pick(w.rng, w.faults...)
		w.logf("FAULT for owner %d: %s", o.id, f.name)
		f.strike(o)
	}
}

func (o *owner) crash() {
	o.phase = gone
	o.replace(o.w.upTo(pick(o.w.rng, ms, time.Second)))
}

// cutOff has the group move on without the owner, which may also be frozen.
// It carries on as a zombie, and dies only later.
func (o *owner) cutOff() {
	w := o.w
	o.replace(w.upTo(pick(w.rng, ms, 300*ms)))
	if w.oneIn(2) {
		o.frozenUntil = w.elapsed + w.upTo(transactionTimeout*3/2)
	}
	o.after(w.upTo(2*time.Second), func() { o.after(w.upTo(time.Second), o.crash) })
}

// resize changes the partition's share of memory, as a rebalance of the
// worker's other partitions does.
func (o *owner) resize() {
	if w := o.w; o.p != nil && w.tight() {
		w.limits.Bytes = drawBytes(w.rng)
		o.after(0, func() {
			o.p.SetLimits(w.plant.limits(w.limits))
			o.view.allow(w.limits)
			o.react()
		})
	}
}

// writeJunk has a stranger write to a side log, under a key that is in use.
func (o *owner) writeJunk() {
	w := o.w
	if sides := o.logs()[1:]; len(sides) > 0 {
		junk := core.Record{Timestamp: w.now().UnixMilli(), Key: pick(w.rng, w.records...).Key, Value: []byte("junk")}
		pick(w.rng, sides...).append(entry{Record: junk})
		w.ledger.junk = true
		w.notifyReaders()
	}
}
