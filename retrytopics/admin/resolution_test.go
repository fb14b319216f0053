package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// A history is a stage with source records, all of which the group has committed.
type history struct {
	*stage
	keys []string // by offset
}

func newHistory(t *testing.T, keys string) history {
	h := history{newStage(t), strings.Fields(keys)}
	var records []*kgo.Record
	for _, key := range h.keys {
		r := &kgo.Record{Topic: h.Names.Source, Timestamp: time.UnixMilli(0)}
		if key != "-" {
			r.Key = []byte(key)
		}
		records = append(records, r)
	}
	must(t, h.writer.ProduceSync(t.Context(), records...).FirstErr())
	h.commit(h.Names.Source, int64(len(h.keys)))
	return h
}

// copyTo copies source records to a side topic, and returns the last one's offset there.
func (h history) copyTo(topic string, offsets ...int64) (last int64) {
	for _, offset := range offsets {
		last = h.write(topic, h.keys[offset], copyOf(offset))
	}
	return last
}

func (h history) kill(offsets ...int64) int64 { return h.copyTo(h.Names.DLQ(), offsets...) }

func (h history) receipt(command retrytopics.Command, letter int64) {
	h.write(h.Names.DLQ(), "-", retrytopics.Block{Command: command, Resolved: []int64{letter}})
}

func (h history) park(offset int64) {
	h.write(h.Names.Hold(), h.keys[offset], retrytopics.Block{Park: &retrytopics.Park{Offset: offset}})
	h.commit(h.Names.Hold(), 0)
}

type planner func(context.Context, Selection) (*Resolution, error)

// expectPlan compares the letters taken and those left out, written as "a0 b1 | c2:overtaken".
func (h history) expectPlan(plan planner, s Selection, want string) *Resolution {
	h.t.Helper()
	res, err := plan(h.t.Context(), s)
	must(h.t, err)
	spell := func(letters []*Candidate) (words []string) {
		for _, c := range letters {
			words = append(words, strings.TrimSuffix(fmt.Sprintf("%s%d:%s", c.Key, c.Origin.Offset, c.Obstacle), ":"))
		}
		return words
	}
	if got := strings.Join(append(append(spell(res.Letters), "|"), spell(res.LeftOut)...), " "); got != want {
		h.t.Errorf("the plan is %q, want %q", got, want)
	}
	return res
}

func (h history) resolve(res *Resolution, want Tally) {
	h.t.Helper()
	if got, err := h.Resolve(h.t.Context(), res, Pace{}); err != nil || got != want {
		h.t.Errorf("Resolve returns %+v, %v; want %+v", got, err, want)
	}
}

// commands returns what the control topic holds.
func (h history) commands() (lines []string) {
	spans, err := scan.Resolve(h.t.Context(), h.Client, scan.Range{Topic: h.Names.Control(), To: scan.Bound{Offset: math.MaxInt64}})
	must(h.t, err)
	must(h.t, scan.Read(h.t.Context(), h.Client, spans, func(r *kgo.Record) error {
		var headers []retrytopics.Header
		for _, header := range r.Headers {
			headers = append(headers, retrytopics.Header(header))
		}
		own, b, err := retrytopics.Split(headers)
		lines = append(lines, fmt.Sprintf("%s %s%d %.7s %d %s", b.Command, r.Key, b.Origin.Offset, r.Value, len(own), b.Failure.Error))
		return err
	}))
	return lines
}

func TestOnlyAHandledRecordOvertakes(t *testing.T) {
	//                  0 1 2 3 4 5 6 7 8 9 ...
	h := newHistory(t, "a b c d e f g i j - a b c d e f g i j -")
	h.kill(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	tier, timer := h.Names.Tier(time.Minute), h.Names.Timer(time.Minute)
	h.commit(h.Names.Source, 20, 11)
	h.copyTo(tier, 12)
	h.copyTo(h.Names.Hold(), 13)
	h.copyTo(timer, 14)
	for _, topic := range []string{tier, timer, h.Names.Hold()} {
		h.commit(topic, 0)
	}
	h.kill(15)
	h.receipt(retrytopics.Skip, h.kill(16))
	h.receipt(retrytopics.Replay, h.kill(17))
	h.receipt(retrytopics.Replay, h.kill(18))
	h.kill(18)

	h.expectPlan(h.PlanReplay, Selection{}, "b1 c2 d3 e4 f5 g6 j8 9 f15 j18 | a0:overtaken i7:overtaken")
	h.expectPlan(h.PlanReplay, Selection{Overtaken: true, Limit: 2}, "a0:overtaken b1 |")
	h.expectPlan(h.PlanSkip, Selection{Overtaken: true}, "a0:overtaken i7:overtaken |")
}

func TestALetterMayBeOvertakenWhereTheSourceIsGone(t *testing.T) {
	h := newHistory(t, "a - p b c d")
	h.kill(0, 1, 2, 3, 5)
	h.park(2)
	stranger := copyOf(4) // of an earlier topic with this name
	stranger.Origin.Timestamp = 7
	h.write(h.Names.DLQ(), "c", stranger)
	h.purge(h.Names.Source, 3)
	h.expectPlan(h.PlanReplay, Selection{}, "1 p2 b3 d5 | a0:unknown c4:unknown")
	h.purge(h.Names.Source, 6)
	h.expectPlan(h.PlanReplay, Selection{}, "1 p2 d5 | a0:unknown b3:unknown c4:unknown")
}

func TestNoLetterPassesAnOlderOneOfItsKey(t *testing.T) {
	h := newHistory(t, "a a b a - - c c c")
	h.receipt(retrytopics.Replay, h.kill(0))
	h.kill(1, 2, 3, 4, 5, 6, 8, 0)

	h.expectPlan(h.PlanReplay, Selection{}, "a0 a1 b2 a3 4 5 | c6:overtaken c8:behind")
	if res := h.expectPlan(h.PlanReplay, Selection{Limit: 1}, "a0 | c6:overtaken c8:behind"); res.PastLimit != 5 {
		t.Errorf("%d letters are past the limit, want 5", res.PastLimit)
	}
	odd := func(l Letter) bool { return l.Origin.Offset%2 == 1 }
	h.expectPlan(h.PlanReplay, Selection{Match: odd, Overtaken: true}, "5 | a1:behind a3:behind")
	h.expectPlan(h.PlanSkip, Selection{Match: odd}, "a1 a3 5 |")
}

func TestAPauseShieldsAReplay(t *testing.T) {
	h := newHistory(t, "a - p")
	h.kill(0, 1, 2)
	h.park(2)
	for _, step := range []struct {
		command retrytopics.Command
		exposed int
	}{{retrytopics.RetryNow, 1}, {retrytopics.Pause, 0}, {retrytopics.Resume, 1}} {
		h.write(h.Names.Control(), "-", retrytopics.Block{Command: step.command})
		if res := h.expectPlan(h.PlanReplay, Selection{}, "a0 1 p2 |"); res.Exposed != step.exposed {
			t.Errorf("after %s, %d letters are exposed, want %d", step.command, res.Exposed, step.exposed)
		}
	}
}

func TestReplayQueuesEachLetterOnceInKeyOrder(t *testing.T) {
	h := newHistory(t, "a a b c")
	h.kill(1, 2, 0)
	sample := h.expectPlan(h.PlanReplay, Selection{Limit: 1}, "a0 |")
	all := h.expectPlan(h.PlanReplay, Selection{}, "a0 a1 b2 |")
	h.kill(3) // after the plans

	h.resolve(sample, Tally{Queued: 1})
	h.resolve(all, Tally{Queued: 2, Dropped: 1})
	h.resolve(all, Tally{Dropped: 3})
	expectLines(t, h.commands(), "replay a0 payload 1 declined", "replay a1 payload 1 declined", "replay b2 payload 1 declined")
	if res := h.expectPlan(h.PlanReplay, Selection{}, "c3 |"); res.Earlier != 3 {
		t.Errorf("%d replays are pending, want 3", res.Earlier)
	}
}

func TestReplayPassesOverWhatChangedSinceThePlan(t *testing.T) {
	h := newHistory(t, "x a a b")
	h.kill(0)
	h.receipt(retrytopics.Replay, h.kill(1))
	h.kill(2, 3)
	res := h.expectPlan(h.PlanReplay, Selection{}, "x0 a2 b3 |")
	h.kill(1)
	h.purge(h.Names.DLQ(), 1)
	h.resolve(res, Tally{Queued: 1, Dropped: 2})
	expectLines(t, h.commands(), "replay b3 payload 1 declined")
}

func TestASecondRunStopsTheFirst(t *testing.T) {
	h := newHistory(t, "a a a")
	h.kill(0, 1, 2)
	res := h.expectPlan(h.PlanReplay, Selection{}, "a0 a1 a2 |")
	// At this rate a transaction has one letter.
	tally, err := h.Resolve(t.Context(), res, Pace{Rate: 10, Report: func(Tally) {
		second := h.expectPlan(h.PlanReplay, Selection{}, "a1 a2 |")
		h.resolve(second, Tally{Queued: 2})
	}})
	if !errors.Is(err, ErrTakenOver) || tally.Queued != 1 {
		t.Errorf("the first run returns %+v, %v", tally, err)
	}
	expectLines(t, h.commands(), "replay a0 payload 1 declined", "replay a1 payload 1 declined", "replay a2 payload 1 declined")
}

// Kafka 4.4 fails a commit with an unknown error if it meets another run's fence.
func TestACommitWithAnUnknownOutcomeIsSentAgain(t *testing.T) {
	h := newHistory(t, "a")
	h.kill(0)
	res := h.expectPlan(h.PlanReplay, Selection{}, "a0 |")
	for _, answer := range []*kerr.Error{kerr.UnknownServerError, kerr.InvalidTxnState} {
		h.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: answer, Count: 1})
	}
	if tally, err := h.Resolve(t.Context(), res, Pace{}); !errors.Is(err, ErrTakenOver) || tally.Queued != 0 {
		t.Errorf("Resolve returns %+v, %v", tally, err)
	}
	h.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.UnknownServerError, Count: 1})
	h.resolve(res, Tally{Queued: 1})
	expectLines(t, h.commands(), "replay a0 payload 1 declined")
}

func TestARunThatWasKilledResolvesNothing(t *testing.T) {
	h := newHistory(t, "a")
	letter := h.kill(0)
	res := h.expectPlan(h.PlanReplay, Selection{}, "a0 |")

	killed, err := kgo.NewClient(append(h.writer.Opts(), kgo.TransactionalID("billing.keyrail.dlq.orders"), kgo.TransactionTimeout(10*time.Minute))...)
	must(t, err)
	t.Cleanup(killed.Close)
	must(t, killed.BeginTransaction())
	h.writer = killed
	command := copyOf(0)
	command.Command = retrytopics.Replay
	h.write(h.Names.Control(), "a", command)
	h.receipt(retrytopics.Replay, letter)

	h.resolve(res, Tally{Queued: 1})
	expectLines(t, h.commands(), "replay a0 payload 1 declined")
}

func TestCommandAndReceiptAreWrittenTogether(t *testing.T) {
	h := newHistory(t, "a")
	h.kill(0)
	for _, topic := range []string{h.Names.Control(), h.Names.DLQ()} {
		res := h.expectPlan(h.PlanReplay, Selection{}, "a0 |")
		h.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: 1})
		if tally, err := h.Resolve(t.Context(), res, Pace{}); !errors.Is(err, kerr.TopicAuthorizationFailed) || tally.Queued != 0 {
			t.Errorf("with no right to %s, Resolve returns %+v, %v", topic, tally, err)
		}
		expectLines(t, h.commands())
	}
	h.resolve(h.expectPlan(h.PlanReplay, Selection{}, "a0 |"), Tally{Queued: 1})
}

func TestSkipFreesAParkedKeyWhoseLetterIsGone(t *testing.T) {
	h := newHistory(t, "gone kept replaying")
	for offset := range int64(3) {
		h.kill(offset)
		h.park(offset)
	}
	h.purge(h.Names.DLQ(), 1)
	last := func(l Letter) bool { return l.Origin.Offset == 2 }
	h.resolve(h.expectPlan(h.PlanReplay, Selection{Match: last}, "replaying2 |"), Tally{Queued: 1})

	h.expectPlan(h.PlanReplay, Selection{}, "kept1 |")
	h.resolve(h.expectPlan(h.PlanSkip, Selection{}, "gone0 kept1 |"), Tally{Queued: 2})
	h.expectPlan(h.PlanSkip, Selection{}, "|")
	expectLines(t, h.commands(), "replay replaying2 payload 1 declined", "skip gone0  0 ", "skip kept1  0 declined")
}
