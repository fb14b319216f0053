package sim

import (
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A checkpointer is the part of an owner that makes its snapshots durable.
type checkpointer struct {
	saving, requested bool
	pending           *checkpoint // until it is acknowledged

	refusals int  // attempts that are going to be refused
	loseAck  bool // the next end of a transaction goes unanswered
}

// A checkpoint is a snapshot on its way to Kafka.
type checkpoint struct {
	*core.Checkpoint
	states  []state // what the ledger knew at the snapshot
	txn     *txn
	written []int64
}

func (o *owner) tick() {
	o.requestCheckpoint()
	o.after(checkpointInterval, o.tick)
}

func (o *owner) requestCheckpoint() {
	if o.requested = true; !o.saving {
		o.saving = true
		o.after(o.w.latency(), o.snapshot)
	}
}

func (o *owner) snapshot() {
	w := o.w
	o.requested = false
	last := o.phase == stopping && len(o.calls) == 0
	if last && o.pending == nil {
		o.p.Close()
	}
	var snapshot *core.Checkpoint
	if !last || w.plant != noLastCheckpoint {
		snapshot = o.p.Snapshot(w.now(), w.faultsLeft > 0 && w.oneIn(30))
	}
	switch {
	case snapshot == nil && !last && o.cfg.AtMostOnce && o.phase == working && !o.deposed():
		// A claim does not change when its records finish.
		o.saving, w.ledger.durable = false, o.view.snapshot()
		w.settle()
		return
	case snapshot == nil:
		if o.saving = false; last {
			o.view.checkHandedOver()
			o.leave()
		} else if !o.deposed() {
			w.settle()
		}
		return
	case o.pending == nil:
		o.pending = &checkpoint{Checkpoint: snapshot, states: o.view.snapshot()}
	case o.pending.Checkpoint != snapshot:
		w.fail(NoLoss, "owner %d replaced a checkpoint that was not acknowledged", o.id)
	}
	w.logf("owner %d takes a snapshot with %d writes and source offset %d", o.id, len(snapshot.Writes), snapshot.Commits[0].Offset)
	if o.cfg.Tiers || o.cfg.DLQ {
		o.begin()
	} else {
		o.commitPlain()
	}
}

// request sends one request of a checkpoint. It reaches the broker even if the
// owner dies meanwhile. If it is refused, the checkpoint starts over.
func (o *owner) request(serve func() bool, then func()) {
	w, t := o.w, o.pending.txn
	w.after(w.latency(), func() {
		if o.refusals > 0 && w.oneIn(2) {
			o.refusals--
		} else if (t == nil || t.state == open) && serve() {
			o.after(w.latency(), then)
			return
		}
		o.after(w.latency(), func() {
			w.logf("owner %d is refused", o.id)
			if t != nil {
				w.broker.end(t, aborted)
			}
			o.after(w.upTo(pollInterval), o.snapshot)
		})
	})
}

func (o *owner) commitPlain() {
	w, cp := o.w, o.pending
	o.request(func() bool {
		if !w.broker.admits(o) {
			return false
		}
		commits := w.plant.commits(cp.Commits)
		w.broker.commit(commits)
		w.ledger.committed(cp, commits)
		return true
	}, o.acked)
}

func (o *owner) begin() {
	if o.w.broker.busy(o.process) {
		o.after(o.w.upTo(pollInterval/4), o.begin)
		return
	}
	o.pending.txn, o.pending.written = o.w.broker.begin(o), nil
	o.write()
}

// write produces the checkpoint's records, a few to a request.
func (o *owner) write() {
	cp := o.pending
	rest := cp.Writes[len(cp.written):]
	if len(rest) == 0 {
		o.stageOffsets()
		return
	}
	o.request(func() bool {
		for _, write := range rest[:min(len(rest), 1+o.w.rng.IntN(len(cp.Writes)+2))] {
			cp.written = append(cp.written, o.w.broker.produce(cp.txn, write))
		}
		return true
	}, o.write)
}

func (o *owner) stageOffsets() {
	w, cp := o.w, o.pending
	o.request(func() bool {
		if w.broker.admits(o) {
			cp.txn.staged = w.plant.commits(cp.Commits)
		}
		return cp.txn.staged != nil
	}, o.end)
}

func (o *owner) end() {
	w, cp := o.w, o.pending
	lost := o.loseAck
	if lost {
		// The owner gives up while the request may yet arrive.
		o.after(w.latency(), o.drop)
		if w.oneIn(2) {
			return
		}
	}
	w.after(w.latency(), func() {
		if cp.txn.state == open {
			w.logf("owner %d commits, with writes at %v", o.id, cp.written)
			w.broker.end(cp.txn, committed)
			w.ledger.committed(cp, cp.txn.staged)
		}
		switch {
		case lost:
		case cp.txn.state == committed:
			o.after(w.latency(), o.acked)
		default:
			o.after(w.latency(), o.drop)
		}
	})
}

func (o *owner) acked() {
	w, cp := o.w, o.pending
	w.logf("owner %d has its ack", o.id)
	if err := o.p.Acked(cp.written); err != nil {
		w.fail(Finishes, "owner %d rejects its ack: %v", o.id, err)
	}
	if len(cp.Commits) > 1 && w.oneIn(2) {
		w.after(w.latency(), func() {
			for _, c := range cp.Commits[1:] {
				w.broker.log(c.Log).purge(c.Offset)
			}
		})
	}
	o.pending, o.saving = nil, false
	if o.requested {
		o.requestCheckpoint()
	}
	o.react()
}

// drop follows a checkpoint whose outcome is unknown.
func (o *owner) drop() {
	o.w.logf("owner %d drops its state", o.id)
	if o.phase == stopping {
		o.replace(o.w.upTo(time.Second))
	}
	o.phase = dropping
	o.cancelCalls()
	o.react()
}
