package core

import "crypto/sha256"

// A keyID stands for a key of any length in fixed space: a short key's length
// and bytes, or a long key's digest.
type keyID [40]byte

func idOf(key []byte) (id keyID) {
	if len(key) < len(id) {
		id[0] = byte(len(key))
		copy(id[1:], key)
		return id
	}
	sum := sha256.Sum256(key)
	id[0] = byte(len(id))
	copy(id[1:], sum[:])
	return id
}

// shortBacklog is the number of held records up to which a draining key's
// arrivals queue in memory. If they always went to the hold topic, a busy key
// would never get out of it.
const shortBacklog = 64

// A key is the state of a key that has unfinished records.
type key struct {
	id keyID

	// current is ready, running or waiting in place. The rest wait for it, in
	// the order of the queues.
	current *Call
	due     queue // from tiers
	loaded  queue // from the hold topic
	fresh   queue // from the source and the timer logs

	// heads counts the key's unfinished tier records, and headsRead those in
	// memory. There is more than one only after a seek or a change of order.
	heads, headsRead int32

	detour *detour // nil unless it is parked or has replays

	backlog
	waiting  bool // counted in Partition.waitingKeys
	nextFree *key
}

// holding reports whether the key has unfinished records in the hold topic.
func (k *key) holding() bool {
	return k.unacked > 0 || k.unread() || k.loaded.len > 0 || k.current != nil && k.current.log == Hold || k.parked()
}

// stopped reports whether something stands ahead of the key's held records.
func (k *key) stopped() bool { return k.heads > 0 || k.detour != nil }

// diverts reports whether the key's source records belong in the hold topic.
// They never do behind an unfinished source record: after a crash, the hold
// topic runs first.
func (p *Partition) diverts(k *key) bool {
	if k.current == nil {
		return k.stopped() && p.cfg.usesTiers() || k.held > shortBacklog
	}
	return k.current.log != Source && !k.current.log.isTimer() && k.held > shortBacklog
}

// pick takes the record that is next in the key's order, if it is in memory.
func (k *key) pick() *Call {
	switch {
	case k.fresh.len > 0 && k.fresh.head.running: // in a batch
		return k.fresh.pop()
	case k.loaded.len > 0 && k.loaded.head.running:
		return k.loaded.pop()
	case k.detour != nil:
		return nil
	case k.due.len > 0 || k.heads > 0:
		return k.due.pop()
	case k.holding():
		return k.loaded.pop()
	}
	return k.fresh.pop()
}

// keyed reports whether r waits for the earlier records of its key.
// A partition that keeps one order and reads ahead has one key for all.
func (p *Partition) keyed(r *Record) bool {
	if p.cfg.Order == OrderPartition {
		return !p.serial()
	}
	return r.Key != nil && p.cfg.Order == OrderKey
}

func (p *Partition) idOf(r *Record) keyID {
	if p.cfg.Order == OrderPartition {
		return keyID{}
	}
	return idOf(r.Key)
}

// keyFor returns the state of a key, new if need be. A settle must follow.
func (p *Partition) keyFor(id keyID) *key {
	if k := p.keys[id]; k != nil {
		return k
	}
	return p.newKey(id)
}

func (p *Partition) newKey(id keyID) *key {
	k := p.freeKey
	if k == nil {
		k = new(key)
	}
	p.freeKey, k.nextFree = k.nextFree, nil
	k.id = id
	p.keys[id] = k
	return k
}

// settle follows every change to a key: it readies the key's next record,
// updates the counts and forgets a key with nothing left.
func (p *Partition) settle(k *key) {
	if k.detour != nil && k.detour.over() {
		k.detour = nil
	}
	if k.current == nil {
		if k.current = k.pick(); k.current != nil && !k.current.running {
			p.ready.push(k.current, 1+k.loaded.len+k.fresh.len)
		}
	}
	if k.detour != nil {
		p.startReplay(k)
	}
	if waiting := k.stopped() || k.holding(); waiting || k.waiting {
		p.waitingKeys += count(waiting) - count(k.waiting)
		k.waiting = waiting
		p.trackBacklog(k)
	}
	if k.current == nil && !k.waiting {
		delete(p.keys, k.id)
		k.backlog = backlog{ticket: k.ticket}
		k.nextFree, p.freeKey = p.freeKey, k
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
