package core

import (
	"fmt"
	"math"
	"time"
)

// A Partition is the state of one source partition and its side topics.
//
// Its owner answers Reads with Feed, runs the calls that Next returns and
// reports each to Finish, and makes each Snapshot durable before Acked. After
// any of these events, and at WakeAt, Next may have more to return.
type Partition struct {
	cfg    Config
	limits Limits

	source  source
	tiers   []*tier // shortest first
	hold    hold
	agenda  agenda
	control control

	keys        map[keyID]*key
	freeKey     *key
	waitingKeys int
	calls       callPool
	ready       ready
	timers      minHeap[*Call]
	running     int

	outbox outbox

	recovering bool
	hungry     bool      // Reads may have changed
	stirred    bool      // a tier or the hold scanner may be able to go on
	wakeAt     time.Time // or they or a timer will be then; zero for never

	halt    error
	notices []string
	counts  Counts
}

// Counts says what became of a partition's records.
type Counts struct {
	Succeeded, Skipped, Shed, Retried, DeadLettered, Held, Scheduled, Replayed, Expired, Junk int64
}

// Status is a partition's state at one moment.
type Status struct {
	Counts
	Running, WaitingKeys, ParkedKeys, HeldRecords, BufferedBytes int
	// Unrecovered is how many side-topic offsets recovery has yet to read.
	Unrecovered        int64
	Recovering, Paused bool
}

// Status returns the partition's state.
func (p *Partition) Status() Status {
	s := Status{
		Counts:        p.counts,
		Running:       p.running,
		WaitingKeys:   p.waitingKeys,
		ParkedKeys:    p.hold.parked,
		Paused:        p.Paused() || p.draining(),
		HeldRecords:   p.hold.held,
		BufferedBytes: p.source.bytes + p.hold.bytes + p.agenda.bytes + p.outbox.bytes,
		Recovering:    p.recovering && p.halt == nil,
	}
	for t := range p.timed {
		s.BufferedBytes += t.bytes
	}
	if s.Recovering {
		for _, r := range p.appendSideReads(nil) {
			s.Unrecovered += r.To - r.From
		}
	}
	return s
}

// SetLimits changes the partition's share of memory.
func (p *Partition) SetLimits(l Limits) { p.limits, p.stirred = l, true }

// SetLookahead changes Config.Lookahead. Under OrderPartition it must stay zero,
// or stay above zero.
func (p *Partition) SetLookahead(n int) {
	if p.serial() && n > 0 {
		for _, c := range p.calls.all {
			if c.running {
				p.leave(c)
			}
		}
	}
	p.cfg.Lookahead = n
}

// Halted returns the cause and the cure if the partition has halted. A halted
// partition reads and starts nothing, but still takes results and snapshots.
func (p *Partition) Halted() error { return p.halt }

// Halt halts the partition for good. The first cause stands.
func (p *Partition) Halt(cause error) {
	if p.halt == nil {
		p.halt, p.hungry, p.wakeAt = cause, true, time.Time{}
	}
}

// Notices returns, once, the things that an operator should hear of.
func (p *Partition) Notices() []string {
	notices := p.notices
	p.notices = nil
	return notices
}

func (p *Partition) notice(format string, args ...any) {
	const most = 100 // between two calls of Notices; the counts stay exact
	if len(p.notices) < most {
		p.notices = append(p.notices, fmt.Sprintf(format, args...))
	}
}

// Hungry reports whether Reads may have changed since it was last called.
func (p *Partition) Hungry() bool { return p.hungry }

// Reads appends to buf the reads that the partition is waiting for.
func (p *Partition) Reads(buf []Read) []Read {
	p.hungry = false
	if p.halt != nil {
		return buf
	}
	if !p.recovering && p.source.empty() && (!p.cfg.AtMostOnce || !p.sourceClosed()) { // which would commit what it read
		buf = append(buf, Read{Source, p.source.next, math.MaxInt64})
	}
	return p.appendSideReads(buf)
}

func (p *Partition) appendSideReads(buf []Read) []Read {
	for t := range p.timed {
		if t.empty() && t.next < t.end && (t.recovering || !p.recovering) {
			buf = append(buf, Read{t.log, t.next, t.end})
		}
	}
	if t := p.control.log; t != nil && t.end < p.control.listed {
		buf = append(buf, Read{Lookout, t.end, p.control.listed})
	}
	if h := &p.hold; h.empty() && h.next < h.passEnd {
		buf = append(buf, Read{Hold, h.next, h.passEnd})
	}
	return buf
}

// Feed answers one of the current Reads.
func (p *Partition) Feed(log Log, run Run) {
	p.hungry = true
	switch {
	case log == Lookout:
		if p.lookOut(run); p.recovering {
			p.finishRecovery()
		}
	case p.recovering:
		p.recoverFrom(log, run)
	case log == Source:
		p.feedSource(run)
	case log == Hold:
		p.hold.input, p.stirred = input{run.Records, run.Next}, true
	default:
		p.tier(log).input, p.stirred = input{run.Records, run.Next}, true
	}
}

// Next returns a call of one of the given kinds to start now, or nil. With no
// kinds it still does the work that needs no call.
func (p *Partition) Next(now time.Time, kinds Kinds) *Call {
	if p.halt != nil || p.recovering || p.serial() && p.running > 0 {
		return nil
	}
	if p.stirred || !p.wakeAt.IsZero() && !now.Before(p.wakeAt) {
		p.advanceSides(now)
	}
	if len(p.agenda.waiting) > 0 {
		p.keepAppointments(now)
	}
	c := p.choose(now, kinds)
	for ; c != nil && c.overtaken(); c = p.choose(now, kinds) {
		p.stepAside(c, now)
	}
	if c != nil {
		c.Started, c.running, c.probe = now, true, kinds != AllKinds
		p.running++
		p.control.running += count(c.log == Control)
	}
	return c
}

// choose admits what it can of the source, and takes the call whose turn it is.
func (p *Partition) choose(now time.Time, kinds Kinds) (c *Call) {
	if p.onlyReplays() {
		if kinds&Retries == 0 || p.halt != nil {
			return nil
		}
		return p.ready.levels[replayLevel].pop()
	}
	// A serial partition takes turns between its source and its waiting keys.
	p.source.turn = p.source.turn != (kinds != 0)
	if others := p.ready.has(kinds); !p.serial() || p.source.turn || !others {
		c = p.admitSource(now, kinds&Untried != 0, others)
	}
	if c == nil && len(p.agenda.waiting) > 0 {
		p.keepAppointments(now) // the source may have got far enough just now
	}
	if c == nil && p.halt == nil {
		c = p.ready.pop(kinds)
	}
	return c
}

func (p *Partition) serial() bool { return p.cfg.Lookahead == 0 }

func (p *Partition) advanceSides(now time.Time) {
	p.wakeAt = time.Time{}
	if p.control.rush {
		p.rush(now)
	}
	if p.control.log != nil {
		p.admitControl(now)
	}
	for _, t := range p.tiers {
		p.admitTier(t, now)
	}
	for _, t := range p.agenda.logs {
		p.admitTimer(t, now)
	}
	for len(p.timers) > 0 && !now.Before(p.timers[0].failure.Due) {
		p.comeDue(p.timers.pop(), now)
	}
	if len(p.timers) > 0 {
		p.wakeBy(p.timers[0].failure.Due)
	}
	p.scan(now)
	p.stirred = false
}

// comeDue readies a call that has waited in memory.
func (p *Partition) comeDue(c *Call, now time.Time) {
	if k := c.key; k != nil && k.current != c && c.log != Control {
		k.due.push(c)
		p.makeRoom(k, now)
		return
	}
	p.ready.push(c, 1)
}

func (p *Partition) wakeBy(t time.Time) {
	if p.halt == nil && (p.wakeAt.IsZero() || t.Before(p.wakeAt)) {
		p.wakeAt = t
	}
}

// WakeAt returns when Next will have more to do without any event, or zero.
func (p *Partition) WakeAt() time.Time { return p.wakeAt }

// Ready reports whether Next may have a further call to start. Unless the
// partition is serial or a replay has just arrived, it is sure to.
func (p *Partition) Ready() bool {
	if p.onlyReplays() {
		return p.ready.levels[replayLevel].len > 0 && (p.running == 0 || !p.serial())
	}
	if p.serial() {
		return p.running == 0 && (p.ready.has(AllKinds) || !p.source.empty() && !p.sourceClosed())
	}
	return p.ready.has(AllKinds)
}

// Urgent reports whether a retry or a key with a queue is waiting to start.
func (p *Partition) Urgent() bool { return p.ready.urgent() }

// Running returns how many calls have started and not finished.
func (p *Partition) Running() int { return p.running }

// Oldest returns the running call that started first, or nil.
func (p *Partition) Oldest() *Call {
	if p.running == 0 {
		return nil
	}
	var oldest *Call
	for _, c := range p.calls.all {
		if c.running && (oldest == nil || c.Started.Before(oldest.Started)) {
			oldest = c
		}
	}
	return oldest
}
