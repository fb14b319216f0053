package demo

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

func TestVerdictFollowsTheCalls(t *testing.T) {
	for _, c := range []struct {
		calls  []int64 // offsets of one key's three records
		cut    error
		want   string
		passes bool
	}{
		{[]int64{0, 1, 2}, nil, "PASSED: of 3 events, 3 were handled", true},
		{[]int64{0, 2, 1}, nil, "BROKEN  key order", false},
		{[]int64{0, 1}, nil, "BROKEN  nothing lost", false},
		{[]int64{0, 1, 1, 2}, nil, "BROKEN  no repeats", false},
		{[]int64{0, 1}, errTimeLimit, "nothing lost: not checked", false},
		{[]int64{1, 0}, errTimeLimit, "BROKEN  key order", false},
	} {
		h := newHistory(worker.Route{Topic: topic, Retry: retrytopics.List(firstDelay)})
		for offset := range int64(3) {
			h.ledger.Produced(promises.Position{Topic: topic, Offset: offset}, []byte("k"))
		}
		handler := h.watch(worker.HandlerFunc(func(context.Context, *worker.Record) error { return nil }))
		for _, offset := range c.calls {
			r := &worker.Record{Topic: topic, Offset: offset, Key: []byte("k"), Value: []byte("{}"), Attempt: 1}
			if err := handler.Handle(t.Context(), r); err != nil {
				t.Fatal(err)
			}
		}

		var out strings.Builder
		err := h.judge(&out, 3, c.cut)
		if (err == nil) != c.passes || strings.Contains(out.String(), "PASSED") != c.passes || !strings.Contains(out.String(), c.want) {
			t.Errorf("calls %v gave %v, want %q in:\n%s", c.calls, err, c.want, out.String())
		}
	}
}

func TestJourneyIsTheTroubledKeyInOrder(t *testing.T) {
	at := func(micros int64) time.Time { return time.UnixMicro(1e15 + micros) }
	created, paid := event{"order-2", "created", 1}, event{"order-2", "paid", 2}
	h := &history{moments: []moment{
		{at: at(0), event: created, attempt: 1, copiedTo: names.Tier(firstDelay)}, // stamped with whole milliseconds
		{at: at(400), event: created, attempt: 1, err: errors.New("too\x1b\nbusy")},
		{at: at(20_000), event: event{"order-1", "created", 1}, attempt: 1},
		{at: at(30_000), event: event{"order-3", "created", 1}, attempt: 1, partition: 1},
		{at: at(320_400), event: created, attempt: 2},
		{at: at(330_400), event: paid, attempt: 1},
		{at: at(70_000), event: paid, copiedTo: names.Hold()},
	}}
	var out strings.Builder
	h.tellJourney(&out)
	want := `
The journey of order-2, from the handler's calls and the side topics:

   time  others*  event    what happened
  0.00s        0  created  attempt 1 failed: too  busy
  0.00s        0  created    waits in shop.orders.retry.300ms
  0.07s        1  paid       held in shop.orders.hold
  0.32s        1  created  handled on attempt 2
  0.33s        1  paid     handled

  * events of other orders in the same partition (0), handled meanwhile
`
	if out.String() != want {
		t.Errorf("got:%s\nwant:%s", out.String(), want)
	}
}

func TestLiveRowsCoverEachOtherAndFit(t *testing.T) {
	var out strings.Builder
	p := startProgress(&out, 400_000, true)
	p.update(worker.RouteStats{Counts: worker.Counts{Succeeded: 400_000, Retried: 30_000, Held: 50_000}})
	p.update(worker.RouteStats{Outage: true})
	p.end()

	rows := strings.Split(strings.ReplaceAll(out.String(), "\n", ""), "\r")[1:]
	if len(rows) != 2 || len(rows[0]) != len(rows[1]) || len(rows[0]) >= Width ||
		!strings.HasSuffix(rows[0], "100%") || !strings.Contains(rows[1], "outage") {
		t.Errorf("rows = %q, want two of one width, below %d", rows, Width)
	}
}
