package sim

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

const transactionTimeout = 2 * time.Second

// A broker is Kafka: the logs, the group's offsets and the transactions.
type broker struct {
	w          *world
	logs       []*log
	generation int
	commits    map[core.Log]core.Commit // as an offset fetch sees them
	unmarked   []*txn                   // those with a marker still to come
}

type txnState uint8

const (
	open txnState = iota
	committed
	aborted
)

// A txn is one attempt to make a checkpoint durable.
type txn struct {
	owner   *owner
	state   txnState
	logs    []*log
	staged  []core.Commit // until the marker reaches the group's offsets
	markers int           // still to come
}

func (b *broker) init(w *world) { b.w, b.commits = w, map[core.Log]core.Commit{} }

// log returns a log, which exists from its first use.
func (b *broker) log(id core.Log) *log {
	if id == core.Lookout {
		id = core.Control
	}
	for _, l := range b.logs {
		if l.id == id {
			return l
		}
	}
	l := &log{id: id}
	b.logs = append(b.logs, l)
	return l
}

// lag is what a lag monitor would show. A log with no commit is behind even if
// it is empty.
func (b *broker) lag(l *log) int64 {
	c, ok := b.commits[l.id]
	if !ok {
		return l.end + 1
	}
	return l.end - c.Offset
}

func (b *broker) begin(o *owner) *txn {
	t := &txn{owner: o}
	b.unmarked = append(b.unmarked, t)
	b.w.after(transactionTimeout, func() { b.end(t, aborted) })
	return t
}

// produce returns the offset that a write gets.
func (b *broker) produce(t *txn, w core.Write) int64 {
	l := b.log(w.Log)
	if !slices.Contains(t.logs, l) {
		t.logs, l.open = append(t.logs, l), append(l.open, openTxn{t, l.end})
	}
	e := entry{Record: w.Record, txn: t, copyOf: b.w.ledger.original(w)}
	e.marker = b.w.plant.hides(w)
	return l.append(e)
}

// admits reports whether the group takes a commit from o. Only this is fenced:
// a deposed owner can still produce, and still end what it has staged.
func (b *broker) admits(o *owner) bool { return !o.deposed() || b.w.plant == noFencing }

func (b *broker) commit(commits []core.Commit) {
	for _, c := range commits {
		b.commits[c.Log] = c
	}
}

// end decides an open transaction. Its markers follow, each in its own time.
func (b *broker) end(t *txn, outcome txnState) {
	if t.state != open {
		return
	}
	t.state, t.markers = outcome, len(t.logs)+1
	mark := func(write func()) {
		b.w.after(b.w.latency(), func() {
			write()
			if t.markers--; t.markers == 0 {
				b.unmarked = slices.DeleteFunc(b.unmarked, func(u *txn) bool { return u == t })
			}
		})
	}
	mark(func() {
		if outcome == committed {
			b.commit(t.staged)
		}
		t.staged = nil
	})
	for _, l := range t.logs {
		mark(func() {
			offset := l.append(entry{marker: true})
			b.w.logf("marker at %d of %v", offset, l)
			l.open = slices.DeleteFunc(l.open, func(o openTxn) bool { return o.txn == t })
			b.w.notifyReaders()
		})
	}
}

// busy reports whether a process has to wait before its next transaction.
func (b *broker) busy(p *process) bool {
	return slices.ContainsFunc(b.unmarked, func(t *txn) bool { return t.owner.process == p })
}

// stableCommits returns the commits that cfg needs, or nil while a transaction
// has offsets staged.
func (b *broker) stableCommits(cfg core.Config) map[core.Log]core.Stored {
	if slices.ContainsFunc(b.unmarked, func(t *txn) bool { return t.staged != nil }) {
		return nil
	}
	stored := map[core.Log]core.Stored{}
	var logs []core.Log
	for next := core.Logs(cfg, stored); !slices.Equal(next, logs); next = core.Logs(cfg, stored) {
		logs = next
		for _, id := range logs {
			s := core.Stored{Committed: -1}
			if c, ok := b.commits[id]; ok {
				s.Committed, s.Metadata = c.Offset, c.Metadata
			}
			binary.BigEndian.PutUint64(s.TopicID[:], uint64(id))
			stored[id] = s
			b.log(id)
		}
	}
	return stored
}

func (b *broker) listBounds(stored map[core.Log]core.Stored) {
	for _, l := range b.logs {
		if s, ok := stored[l.id]; ok {
			s.Start, s.End = l.start, l.end
			if b.w.plant == recoveryToLastStable {
				s.End = l.lastStable()
			}
			stored[l.id] = s
		}
	}
}
