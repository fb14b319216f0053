package core_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

var (
	second = core.Tier(time.Second)
	minute = core.Tier(time.Minute)
)

// A topic is one log with the group's commit for it.
type topic struct {
	core.Stored
	records []core.Record
}

// A fixture is a partition and a Kafka in which nothing goes wrong by itself.
// Its records are named by key and number: "a1" and "a2" have the key "a".
type fixture struct {
	*core.Partition
	t       *testing.T
	cfg     core.Config
	limits  core.Limits
	now     time.Time
	topics  map[core.Log]*topic
	created byte
	// failures is how many more calls of each record fail.
	failures map[string]int
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return &fixture{
		t: t,
		cfg: core.Config{
			Names:    retrytopics.Names{Group: "g", Source: "t"},
			Schedule: retrytopics.List(time.Second).WithJitter(0),
			Tiers:    true, DLQ: true, MaxCopyBytes: 1 << 20,
		},
		limits:   core.Limits{Bytes: 1 << 20, WaitingKeys: 1000},
		now:      time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		topics:   map[core.Log]*topic{},
		failures: map[string]int{},
	}
}

// waitingFixture has a1 in the tier of one second, a2 held and b1 finished.
func waitingFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.failures["a1"] = 1
	f.produce("a1", "a2", "b1")
	f.restart()
	f.wantCalls("a1", "b1")
	return f
}

func (f *fixture) topic(log core.Log) *topic {
	if log == core.Lookout {
		log = core.Control
	}
	if f.topics[log] == nil {
		f.recreate(log)
	}
	return f.topics[log]
}

// recreate gives a log a new, empty topic. Kafka deletes a topic's commits with it.
func (f *fixture) recreate(log core.Log) {
	f.created++
	f.topics[log] = &topic{Stored: core.Stored{Committed: -1, TopicID: [16]byte{f.created}}}
}

func (f *fixture) write(log core.Log, r core.Record) int64 {
	t := f.topic(log)
	r.Offset = t.End
	t.records, t.End = append(t.records, r), t.End+1
	return r.Offset
}

func (f *fixture) produce(names ...string) {
	for _, name := range names {
		f.write(core.Source, core.Record{Key: []byte(strings.TrimRight(name, "0123456789")), Value: []byte(name)})
	}
}

// reset does what kafka-consumer-groups --reset-offsets does.
func (f *fixture) reset(log core.Log, offset int64) {
	f.topic(log).Committed, f.topic(log).Metadata = offset, ""
}

func (f *fixture) restart() {
	stored := map[core.Log]core.Stored{}
	for range 2 { // the commits can name more tiers
		for _, log := range core.Logs(f.cfg, stored) {
			stored[log] = f.topic(log).Stored
		}
	}
	f.Partition = core.Recover(f.cfg, f.limits, stored)
}

// feed answers each read with one record, and reports whether it could any.
func (f *fixture) feed() (fed bool) {
	for _, r := range f.Reads(nil) {
		t := f.topic(r.Log)
		run := core.Run{Next: t.End}
		switch i := slices.IndexFunc(t.records, func(c core.Record) bool { return c.Offset >= r.From }); {
		case r.From < t.Start && r.Log == core.Source:
			f.Expired(t.Start)
			return true
		case r.From < t.Start:
			f.t.Fatalf("%+v is below the log's start, %d", r, t.Start)
		case r.From >= t.End:
			continue
		case i >= 0 && i < len(t.records)-1:
			run.Next = t.records[i].Offset + 1
			fallthrough
		case i >= 0:
			run.Records = t.records[i : i+1]
		}
		f.Feed(r.Log, run)
		fed = true
	}
	return fed
}

// checkpoint makes a snapshot durable, and reports whether there was one.
func (f *fixture) checkpoint() bool {
	cp := f.Snapshot(f.now, false)
	if cp == nil {
		return false
	}
	var written []int64
	touched := map[core.Log]bool{}
	for _, w := range cp.Writes {
		written, touched[w.Log] = append(written, f.write(w.Log, w.Record)), true
	}
	for log := range touched {
		f.topic(log).End++ // the transaction's marker
	}
	for _, c := range cp.Commits {
		f.topic(c.Log).Committed, f.topic(c.Log).Metadata = c.Offset, c.Metadata
	}
	if err := f.Acked(written); err != nil {
		f.t.Fatal(err)
	}
	return true
}

// next reads until a call can start, and returns it, or nil.
func (f *fixture) next() *core.Call {
	for {
		if c := f.Next(f.now, core.AllKinds); c != nil || !f.feed() {
			return c
		}
	}
}

func (f *fixture) finish(c *core.Call) {
	var o core.Outcome
	if name := string(c.Value); f.failures[name] > 0 {
		f.failures[name]--
		o.Verdict = core.Failed
	}
	f.Finish(c, o, f.now)
}

// run runs the partition until it waits for more than a moment, and returns
// the records that it called.
func (f *fixture) run() (calls []string) {
	for {
		if c := f.next(); c != nil {
			calls = append(calls, string(c.Value))
			f.finish(c)
		} else if !f.checkpoint() {
			if f.WakeAt().IsZero() || f.WakeAt().Sub(f.now) > 100*time.Millisecond {
				return calls
			}
			f.now = f.WakeAt()
		}
	}
}

func (f *fixture) wait(d time.Duration) { f.now = f.now.Add(d) }

func (f *fixture) wantCalls(want ...string) {
	f.t.Helper()
	if got := f.run(); !slices.Equal(got, want) || f.Halted() != nil {
		f.t.Fatalf("called %v and halted with %v; want calls %v", got, f.Halted(), want)
	}
}

func (f *fixture) wantHalt(phrases ...string) {
	f.t.Helper()
	if calls := f.run(); len(calls) > 0 || f.Halted() == nil {
		f.t.Fatalf("called %v and halted with %v; want just a halt", calls, f.Halted())
	}
	f.wantText(f.Halted().Error(), phrases)
}

func (f *fixture) wantNotice(phrases ...string) {
	f.t.Helper()
	f.wantText(fmt.Sprint(f.Notices()), phrases)
}

func (f *fixture) wantText(text string, phrases []string) {
	f.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			f.t.Errorf("%q lacks %q", text, phrase)
		}
	}
}

// wantSettled checks that nothing is left in memory, and no log has lag.
func (f *fixture) wantSettled() {
	f.t.Helper()
	if s := f.Status(); s != (core.Status{Counts: s.Counts}) {
		f.t.Errorf("state is left over: %+v", s)
	}
	for log, t := range f.topics {
		if log != core.DLQ && t.Committed != t.End {
			f.t.Errorf("%s is committed to %d of %d", log.Topic(f.cfg.Names), t.Committed, t.End)
		}
	}
}
