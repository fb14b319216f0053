package e2e

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// awkward returns records that a careless copy would change. Offsets 1 and 2
// wait behind offset 0.
func awkward() []*kgo.Record {
	binary := []byte{0, 0xff, 0xfe, '\n', 0}
	headers := []kgo.RecordHeader{
		{Key: "tenant", Value: []byte("acme")},
		{Key: "tenant", Value: binary},
		{Key: "null"},
		{Key: "", Value: []byte{}},
		// On a source topic, even a block of keyrail's is only data.
		{Key: "keyrail-version", Value: []byte("1")},
		{Key: "keyrail-release", Value: []byte("7")},
		{Key: "keyrail-held", Value: []byte("0")},
	}
	stamped := time.Now().Add(-72 * time.Hour).Truncate(time.Millisecond)
	return []*kgo.Record{
		{Key: binary, Value: binary, Headers: headers, Timestamp: stamped},
		{Key: binary, Value: nil, Headers: headers, Timestamp: stamped.Add(time.Second)},
		{Key: binary, Value: []byte{}, Timestamp: stamped.Add(-time.Second)},
		{Key: nil, Value: nil, Timestamp: stamped},
		{Key: []byte{}, Value: []byte(strings.Repeat(rand.Text(), 20_000)), Timestamp: stamped},
	}
}

// contents spells out a record's bytes, telling null from empty.
func contents[H kgo.RecordHeader | worker.Header](key, value []byte, headers []H) string {
	spell := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("%q", b)
	}
	text := spell(key) + " " + spell(value)
	for _, h := range headers {
		text += fmt.Sprintf(" %q=%s", worker.Header(h).Key, spell(worker.Header(h).Value))
	}
	return text
}

// expectCopy checks that a side-topic record is its source record and one block.
func expectCopy(t *testing.T, copied *kgo.Record, sources []*kgo.Record, began time.Time) {
	t.Helper()
	origin := header(copied, "keyrail-origin")
	i := slices.IndexFunc(sources, func(s *kgo.Record) bool {
		return origin == fmt.Sprintf("%s/%d/%d", s.Topic, s.Partition, s.Offset)
	})
	if i < 0 || len(copied.Headers) <= len(sources[i].Headers) {
		t.Fatalf("%s has a record from %q with %d headers", copied.Topic, origin, len(copied.Headers))
	}
	source, what := sources[i], "the copy of "+origin+" in "+copied.Topic
	own, block := copied.Headers[:len(source.Headers)], copied.Headers[len(source.Headers):]
	expectEqual(t, what, contents(copied.Key, copied.Value, own), contents(source.Key, source.Value, source.Headers))
	expectEqual(t, "partition of "+what, copied.Partition, source.Partition)
	expectBetween(t, "timestamp of "+what, copied.Timestamp.UnixMilli(), began.UnixMilli(), time.Now().UnixMilli()+1)
	for i, h := range block {
		if !strings.HasPrefix(h.Key, "keyrail-") || (h.Key == "keyrail-version") != (i == 0) {
			t.Errorf("header %d of the block of %s is %q", i, what, h.Key)
		}
	}
}

func TestEveryAttemptAndDeadLetterShowsTheOriginal(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(1, worker.Route{Concurrency: concurrency, Retry: quick.WithLimit(2), Handler: alwaysFail})
		began, sources := time.Now(), awkward()
		g.Produce(sources...)
		g.Start()
		letters := g.Finish()

		// The records are read after their calls, when they must still be valid.
		attempts := make([]string, len(sources))
		for _, r := range g.Calls() {
			s := sources[r.Offset]
			what := fmt.Sprintf("attempt %d of offset %d", r.Attempt, r.Offset)
			expectEqual(t, what, contents(r.Key, r.Value, r.Headers), contents(s.Key, s.Value, s.Headers))
			expectEqual(t, "ID of "+what, r.ID(), fmt.Sprintf("%s:%d:%d:%d", s.Topic, s.Partition, s.Offset, s.Timestamp.UnixMilli()))
			attempts[r.Offset] += fmt.Sprint(r.Attempt)
		}
		expectEqual(t, "attempts", strings.Join(attempts, " "), "123 123 123 123 123")
		expectEqual(t, "dead letters", len(letters), len(sources))
		for _, letter := range letters {
			expectCopy(t, letter, sources, began)
		}
	})
}

func TestWaitingCopiesAreByteForByte(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(4, worker.Route{Retry: retrytopics.List(time.Hour), Handler: alwaysFail})
		began, sources := time.Now(), awkward()
		g.Produce(sources...)
		g.Start()
		g.Await("lag 0 on the source", func() bool { return g.Lag()[g.Names.Source] == 0 })

		retries, held := g.Read(g.Names.Tier(time.Hour)), g.Read(g.Names.Hold())
		expectEqual(t, "records in the tier", len(retries), 3)
		expectEqual(t, "records in the hold topic", len(held), 2)
		for _, copied := range slices.Concat(retries, held) {
			expectCopy(t, copied, sources, began)
		}
		for _, r := range retries {
			backoff, err := time.ParseDuration(header(r, "keyrail-backoff"))
			g.must("read the backoff header", err)
			due, err := time.Parse(time.RFC3339, header(r, "keyrail-due"))
			g.must("read the due header", err)
			expectBetween(t, "backoff with jitter", backoff, time.Hour, 66*time.Minute)
			expectBetween(t, "due time", due.Sub(began), backoff, backoff+time.Since(began)+2*time.Millisecond)
			expectEqual(t, "attempts", header(r, "keyrail-attempt"), "1")
			expectEqual(t, "error", header(r, "keyrail-error"), "card declined")
		}
	})
}
