package worker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

// overrunInterval is how often a call that ignores its timeout is logged.
const overrunInterval = 30 * time.Second

// standing is the part of a tenure that says how it is doing.
type standing struct {
	began              time.Time
	renewed            time.Time // when all its logs were last committed
	committed          int64     // by this tenure, or -1
	resumed, sourceEnd int64     // the source offset that it began at, and the last end listed
	refused            error     // why the broker will not take its checkpoint

	durations, latencies histogram // since the last publish
	published            Counts

	notices        *kafka.Throttled
	halted, paused bool // as last logged
	slowRecovery   bool
	overrunLogged  time.Time
}

// halt returns why the tenure starts no call, or nil.
func (t *tenure) halt() error { return cmp.Or(t.state.Halted(), t.refused, t.unreadable) }

func (t *tenure) haltText() string {
	if err := t.halt(); err != nil {
		return err.Error()
	}
	return ""
}

// report logs what the last event has brought about.
func (t *tenure) report() {
	log := t.partition.log
	for _, notice := range t.state.Notices() {
		t.notices.Log(slog.LevelError, "partition needs attention", slog.String("notice", notice))
	}
	if t.state.ResumeSeen() {
		t.route.fuse.reset(t.route.wake)
		if t.state.ReplaysWait() {
			log.Info("the partition resumes once the replays sent before that have been taken up")
		}
	}
	if paused := t.state.Paused(); paused != t.paused {
		if t.paused = paused; paused {
			log.Warn("partition paused by an operator; only replays run until keyrail resume")
		} else {
			log.Info("partition resumed")
		}
	}
	if cause := t.halt(); (cause != nil) != t.halted {
		if t.halted = cause != nil; t.halted {
			log.Error("partition halted", "cause", cause.Error())
		} else {
			log.Info("partition goes on")
		}
	}
}

// succeeded notes the latency of a call that has succeeded at a Unix time. A
// replay's would be the operator's.
func (t *tenure) succeeded(c *core.Call, millis int64) {
	if since := max(c.Timestamp, c.Due); since > 0 && c.Replays() == 0 {
		t.latencies.observe(&latencyBounds, time.Duration(max(millis-since, 0))*time.Millisecond)
	}
}

// publish adds to the route's totals what has happened since it last did.
func (t *tenure) publish() core.Status {
	status := t.state.Status()
	news := tally{Counts(status.Counts), t.durations, t.latencies}
	news.add(t.published, -1)
	t.published, t.durations, t.latencies = Counts(status.Counts), histogram{}, histogram{}
	t.route.count(&news)
	return status
}

func (t *tenure) stats() PartitionStats {
	t.mu.Lock()
	defer t.mu.Unlock()
	status, load := t.publish(), t.state.Load(time.Now(), t.sourceEnd)
	return PartitionStats{
		Partition:        t.partition.number,
		Recovering:       status.Recovering || t.phase == gone && t.partition.ctx.Err() == nil,
		Halted:           t.haltText(),
		Committed:        t.committed,
		Lag:              max(t.sourceEnd-max(t.committed, t.resumed), 0),
		Runnable:         load.Runnable,
		NotDue:           load.NotDue,
		OldestUnfinished: load.Oldest,
		OldestRunnable:   load.OldestRunnable,
		Running:          status.Running,
		WaitingKeys:      status.WaitingKeys,
		ParkedKeys:       status.ParkedKeys,
		Paused:           status.Paused,
		HeldRecords:      status.HeldRecords,
		BufferedBytes:    status.BufferedBytes,
	}
}

// inspect looks for the troubles that no event announces.
func (t *tenure) inspect(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m, log := t.partition.member, t.partition.log
	for l, topic := range t.topics {
		// A tier of an earlier schedule may be deleted once it has drained.
		if m.cluster.Replaced(topic.name, topic.id) && (topic.needed || t.awaits(l)) {
			t.rebuild(fmt.Errorf("topic %s has been deleted", topic.name))
		}
	}

	if c := t.state.Oldest(); c != nil {
		// The lease ends a third of a session before the partition can move.
		if !m.group.Leased(now.Add(-m.cfg.SessionTimeout / 3)) {
			t.rebuild(errors.New("the group has been out of reach for a session timeout, so the partition may have another owner"))
		}
		if running := now.Sub(c.Started); running > t.route.Timeout*11/10+inspectInterval && now.Sub(t.overrunLogged) > overrunInterval {
			t.overrunLogged = now
			log.Error("a call has outlived its timeout and holds up the records behind it; make the handler obey its context",
				"offset", c.Offset, "running", running.Round(time.Second))
		}
	}

	switch status := t.state.Status(); {
	case status.Recovering && now.Sub(t.began) > inspectInterval/2:
		t.slowRecovery = true
		log.Info("recovering", "offsets_left", status.Unrecovered, "waiting_keys", status.WaitingKeys)
	case !status.Recovering && t.slowRecovery:
		t.slowRecovery = false
		log.Info("recovered", "waiting_keys", status.WaitingKeys, "held_records", status.HeldRecords)
	}
}
