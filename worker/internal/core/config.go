// Package core is the state machine of one source partition: which record may
// run, where a failed one goes, what a checkpoint holds, and how all of that
// is rebuilt from Kafka. It has no goroutine, clock, I/O or randomness: it
// takes events and the time and returns what to do. Nothing in it is safe for
// concurrent use.
//
// A key's pending records always stand in this order: its replays, in the
// control topic; its head, a failed record in a tier; its held records, in the
// hold topic; its records in the source. Every change keeps that order both in memory and in any snapshot.
package core

import (
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

// A Log is one of the topic-partitions that serve a source partition. A
// positive Log is the tier with that delay.
type Log int64

// The logs other than tiers and timer logs.
const (
	Source Log = -iota
	Hold
	DLQ
	Output // any that a handler writes to
	Control
	Lookout // a second reading of Control, which is not committed

	firstTimer Log = -16
)

var timerDelays = retrytopics.Timers()

func timer(i int) Log { return firstTimer - Log(i) }

func (l Log) isTimer() bool { return l <= firstTimer }

// delay returns how long the records of a tier or a timer log wait in it.
func (l Log) delay() time.Duration {
	if l.isTimer() {
		return timerDelays[firstTimer-l]
	}
	return time.Duration(l)
}

// Tier returns the log of the tier with the given delay.
func Tier(delay time.Duration) Log { return Log(delay) }

// Topic returns the name of l's topic.
func (l Log) Topic(names retrytopics.Names) string {
	switch l {
	case Source:
		return names.Source
	case Hold:
		return names.Hold()
	case DLQ:
		return names.DLQ()
	case Control, Lookout:
		return names.Control()
	}
	if l.isTimer() {
		return names.Timer(l.delay())
	}
	return names.Tier(l.delay())
}

// Order says which records wait for each other.
type Order int

// The orders.
const (
	OrderKey Order = iota
	OrderPartition
	OrderNone
)

// Config is fixed for the life of a Partition, apart from Lookahead.
type Config struct {
	Names     retrytopics.Names
	Partition int32
	Order     Order
	Schedule  retrytopics.Schedule

	// Tiers says that the tier and hold topics exist. Without them, and always
	// under OrderPartition, failed records wait in memory.
	Tiers bool
	// DLQ says that the dead-letter and control topics exist. Without them, a record
	// that cannot succeed is skipped if SkipFailed is set, or halts the partition.
	DLQ, SkipFailed bool
	// Park makes a dead letter's key wait for an operator. It needs Tiers and OrderKey.
	Park bool
	// AtMostOnce commits records before they are called. It needs a Schedule
	// with no retry.
	AtMostOnce bool

	// Delay is how long after its timestamp a source record is admitted.
	Delay time.Duration
	// Timers says that the timer topics exist, beside those of Tiers. Scheduled
	// sends a source record there if it has a due time within Horizon.
	Timers, Scheduled bool
	Horizon           time.Duration

	// Lookahead is how many runnable source records to keep ready. Zero makes
	// the partition serial: one call at a time, and no reading ahead.
	Lookahead int
	// MaxCopyBytes is the largest record that the side topics take.
	MaxCopyBytes int
	// MaxHoleBytes lowers the room for holes in a commit, if it is not zero.
	MaxHoleBytes int
	// Seed varies the jitter.
	Seed uint64
}

func (c *Config) usesTiers() bool { return c.Tiers && c.Order != OrderPartition }

// Limits is a partition's share of its worker's memory.
type Limits struct {
	Bytes       int
	WaitingKeys int
}

// Each use of memory has a reserve of its own, and an empty reserve admits one
// record of any size. Source records can wait for held ones and those for a
// tier's, so a shared reserve could fill with records that cannot run.
func (l Limits) sourceBytes() int { return l.Bytes / 16 * 7 }
func (l Limits) replayBytes() int { return l.Bytes / 16 }
func (l Limits) writeBytes() int  { return l.Bytes / 4 }
func (l Limits) tierBytes() int   { return l.Bytes / 8 }
func (l Limits) holdBytes() int   { return l.Bytes / 8 }

// timerBytes comes on top of the others.
func (l Limits) timerBytes() int { return l.Bytes / 8 }

func full(used, reserve int) bool { return used > 0 && used >= reserve }
