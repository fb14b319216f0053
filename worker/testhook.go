package worker

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
	"github.com/keyrail/keyrail/worker/internal/testhook"
)

// rehearsedMessageBytes is a broker's default max.message.bytes.
const rehearsedMessageBytes = 1_048_588

func init() {
	testhook.Worker = testhook.Hooks[Worker, Route, Record]{Observe: observe, Rehearse: rehearse}
}

// An observer is told what became of each record's turn.
type observer func(*Record, testhook.Judgement)

func observe(w *Worker, see func(*Record, testhook.Judgement)) {
	for _, r := range w.routes {
		r.observer = see
	}
}

func judgement(f *failure, outcome core.Outcome, fate core.Fate, wait time.Duration, started time.Time) testhook.Judgement {
	j := testhook.Judgement{Outcome: outcome, Fate: fate, Wait: wait, Started: started}
	if f != nil {
		j.Err, j.Stack = f.err, f.stack
		if f.err == nil { // it never reached the handler
			j.Err = Skip(f.shown)
		}
	}
	return j
}

func rehearse(settings Route, records []*Record) (testhook.Rehearsal, error) {
	w, err := New(Config{
		Brokers: []string{"none"}, Group: "test", Routes: []Route{settings},
		SharedConcurrency: one(settings.Priority > 0), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return testhook.Rehearsal{}, err
	}
	r := w.routes[0]
	if most := max(r.Batch.Size, 1); len(records) > most {
		return testhook.Rehearsal{}, fmt.Errorf("a call of this route gets at most %d of the %d records: set Batch.Handler and Batch.Size, or pass fewer", most, len(records))
	}
	if len(r.Outputs) > 0 {
		r.outlets = newOutlets(new(kafka.Cluster), w.cfg.MaxRecordBytes)
		for _, topic := range r.Outputs {
			r.outlets.topics[topic] = admin.Output{MaxMessageBytes: rehearsedMessageBytes}
		}
	}
	return testhook.Rehearsal{Timeout: r.Timeout, Call: func(ctx context.Context) []testhook.Judgement { return r.rehearse(ctx, records) }}, nil
}

func (r *route) rehearse(ctx context.Context, records []*Record) []testhook.Judgement {
	started := time.Now()
	entries := make([]entry, len(records))
	for i, record := range records {
		record.emitted, entries[i].record = r.outlets.emission(), record
	}
	if r.Batch.Handler != nil {
		r.runBatch(ctx, entries, started)
	} else {
		entries[0].failure, _, _ = r.call(ctx, nil, records[0], started)
	}

	t, now := &tenure{route: r}, time.Now()
	judgements := make([]testhook.Judgement, len(entries))
	heldUp := map[string]bool{}
	for i, e := range entries {
		lane, ordered := string(e.record.Key), r.Order == OrderKey && e.record.Key != nil
		if r.Order == OrderPartition {
			lane, ordered = "", true
		}
		if ordered && heldUp[lane] {
			judgements[i] = testhook.Judgement{Withdrawn: true, Started: started}
			continue
		}
		if ordered && !t.lets(e.failure) {
			heldUp[lane] = true
		}
		f, outcome := r.outcome(e.record, e.failure, now)
		if outcome.Verdict == core.Unavailable && r.guard != nil {
			outcome.Verdict = core.Excused
		}
		fate, wait := core.Done, time.Duration(0)
		if delay, again := r.Retry.Delay(e.record.Attempt); outcome.Verdict == core.Excused {
			fate, wait = core.Retrying, outcome.After
		} else if f.isError() && again && outcome.Verdict != core.Permanent {
			fate, wait = core.Retrying, max(delay, outcome.After)
		}
		judgements[i] = judgement(f, outcome, fate, wait, started)
	}
	return judgements
}
