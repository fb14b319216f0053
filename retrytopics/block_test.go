package retrytopics_test

import (
	"errors"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/keyrail/keyrail/retrytopics"
)

var (
	trace  = []retrytopics.Header{{Key: "trace", Value: []byte("abc")}}
	origin = retrytopics.Origin{Topic: "orders", Partition: 7, Offset: 5_000_000_000, Timestamp: 1893553440123}
	failed = time.Date(2030, 1, 2, 3, 4, 5, 6e6, time.UTC)
)

// Topics in the field hold records like the files in testdata/v1, so those
// never change: a new format gets a folder of its own.
var version1 = map[string]struct {
	own   []retrytopics.Header
	block retrytopics.Block
}{
	"tier": {trace, retrytopics.Block{Origin: origin, Failure: retrytopics.Failure{
		Attempts: 2, Backoff: 31500 * time.Millisecond, Due: time.Date(2030, 1, 2, 3, 4, 37, 750e6, time.UTC),
		First: failed, Cause: retrytopics.CauseError, Error: "charge card: 500 Internal Server Error",
	}}},
	"held": {trace, retrytopics.Block{Origin: origin}},
	"timer": {trace, retrytopics.Block{Origin: retrytopics.Origin{
		Topic: origin.Topic, Partition: origin.Partition, Offset: origin.Offset, Timestamp: origin.Timestamp, Due: failed.UnixMilli(),
	}}},
	"marker": {nil, retrytopics.Block{Release: &retrytopics.Release{Offset: 4_000_000_000, Held: 3}}},
	"dead-letter": {trace, retrytopics.Block{Origin: origin, Failure: retrytopics.Failure{
		Attempts: 4, First: failed, Cause: retrytopics.CausePermanent, Error: "decode invoice: unexpected end of JSON input",
	}}},
	"replay": {trace, retrytopics.Block{Command: retrytopics.Replay, Origin: origin, Failure: retrytopics.Failure{
		Attempts: 4, Replays: 1, First: failed, Cause: retrytopics.CausePermanent, Error: "decode invoice: unexpected end of JSON input",
	}}},
	"pause":   {nil, retrytopics.Block{Command: retrytopics.Pause}},
	"receipt": {nil, retrytopics.Block{Command: retrytopics.Skip, Resolved: []int64{0, 7, 4_000_000_000}}},
	"park":    {nil, retrytopics.Block{Park: &retrytopics.Park{Offset: origin.Offset}}},
	"unpark":  {nil, retrytopics.Block{Park: &retrytopics.Park{Offset: origin.Offset, Lifted: true}}},
}

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/v1/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// headers reads one key=value from each line.
func headers(text string) (hs []retrytopics.Header) {
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "=")
		hs = append(hs, retrytopics.Header{Key: key, Value: []byte(value)})
	}
	return hs
}

func wantSplit(t *testing.T, hs, wantOwn []retrytopics.Header, want retrytopics.Block) {
	t.Helper()
	if own, b, err := retrytopics.Split(hs); err != nil || !reflect.DeepEqual(own, wantOwn) || !reflect.DeepEqual(b, want) {
		t.Fatalf("%q splits into %q, %+v, %v; want %q, %+v", hs, own, b, err, wantOwn, want)
	}
}

func TestVersion1RecordsParseWhole(t *testing.T) {
	t.Parallel()
	for name, want := range version1 {
		hs := headers(sample(t, name))
		wantSplit(t, hs, want.own, want.block)
		// An older worker reads this release's records during a rolling deploy.
		if got := want.block.Append(want.own); !reflect.DeepEqual(got, hs) {
			t.Errorf("%s is written as %q, want %q", name, got, hs)
		}
	}
}

func TestOwnHeadersMayLookLikeABlock(t *testing.T) {
	t.Parallel()
	own := append(headers(sample(t, "dead-letter")+sample(t, "marker")), retrytopics.Header{Key: "null"})
	for _, s := range version1 {
		wantSplit(t, s.block.Append(own), own, s.block)
	}
}

func TestAppendLeavesOwnHeadersAlone(t *testing.T) {
	t.Parallel()
	shared := headers("a=1\nb=2\n")
	retrytopics.Block{Origin: origin}.Append(shared[:1])
	if shared[1].Key != "b" {
		t.Errorf("the header after the slice became %q", shared[1])
	}
}

func TestDueTimeIsRoundedUp(t *testing.T) {
	t.Parallel()
	b := version1["tier"].block
	want := b
	b.Failure.Due = b.Failure.Due.Add(1 - time.Millisecond).In(time.FixedZone("", 3600))
	wantSplit(t, b.Append(nil), nil, want)
}

func TestLargestBlockFitsMaxBlockBytes(t *testing.T) {
	t.Parallel()
	b := retrytopics.Block{
		Origin: retrytopics.Origin{Topic: strings.Repeat("t", 249), Partition: math.MaxInt32, Offset: math.MaxInt64, Timestamp: math.MinInt64},
		Failure: retrytopics.Failure{
			Attempts: math.MaxInt32, Backoff: math.MaxInt64, Due: failed, First: failed,
			Cause: retrytopics.CauseUnavailable, Error: strings.Repeat("e", 1<<20),
		},
	}
	const framing = 10 // two varint lengths
	size := 0
	for _, h := range b.Append(nil) {
		size += len(h.Key) + len(h.Value) + framing
	}
	if size > retrytopics.MaxBlockBytes {
		t.Errorf("the block takes %d bytes", size)
	}
}

func TestSplitNamesTheBadHeaderButNotItsValue(t *testing.T) {
	t.Parallel()
	for name, s := range version1 {
		good := headers(sample(t, name))
		for i := len(s.own); i < len(good); i++ {
			if good[i].Key == "keyrail-error" {
				continue // any text will do
			}
			bad := slices.Clone(good)
			bad[i].Value = []byte("secret")
			_, _, err := retrytopics.Split(bad)
			if err == nil || !strings.Contains(err.Error(), bad[i].Key) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%s with a bad %s: got %v", name, bad[i].Key, err)
			}
		}
	}
}

func TestSplitTellsJunkFromANewerFormat(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]error{"": retrytopics.ErrNoBlock, "a=1": retrytopics.ErrNoBlock, "keyrail-version=2": retrytopics.ErrNewerFormat} {
		if _, _, err := retrytopics.Split(headers(text)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}

func FuzzSplitCopy(f *testing.F) {
	for _, name := range []string{"tier", "held", "dead-letter"} {
		f.Add(sample(f, name))
	}
	// In UTC this is past the year 9999, which the format cannot hold.
	f.Add(strings.Replace(sample(f, "tier"), "2030-01-02T03:04:37.750Z", "9999-12-31T23:59:59.000-01:00", 1))
	f.Fuzz(func(t *testing.T, text string) { checkSplit(t, headers(text)) })
}

func FuzzSplitMarker(f *testing.F) {
	f.Add("1", "4000000000", "3")
	f.Add("1", "-1", "0")
	f.Add("1", "9223372036854775807", "4294967296")
	f.Fuzz(func(t *testing.T, version, release, held string) {
		checkSplit(t, []retrytopics.Header{
			{Key: "keyrail-version", Value: []byte(version)},
			{Key: "keyrail-release", Value: []byte(release)},
			{Key: "keyrail-held", Value: []byte(held)},
		})
	})
}

// checkSplit checks that whatever Split accepts is in range, and survives the
// next hop.
func checkSplit(t *testing.T, hs []retrytopics.Header) {
	own, b, err := retrytopics.Split(hs)
	if err != nil {
		return
	}
	if r := b.Release; r != nil && (r.Offset < 0 || r.Offset == math.MaxInt64 || r.Held < 0) {
		t.Fatalf("impossible release %+v", *r)
	}
	f := &b.Failure
	if b.Origin.Offset < 0 || b.Origin.Partition < 0 || f.Attempts < 0 || f.Backoff < 0 {
		t.Fatalf("impossible block %+v", b)
	}
	hop := b.Append(own)
	f.Error, f.Backoff = retrytopics.ErrorText(f.Error), f.Backoff.Truncate(time.Millisecond)
	if f.Due.IsZero() {
		f.Backoff = 0
	}
	wantSplit(t, hop, own, b)
}

func FuzzErrorText(f *testing.F) {
	for _, text := range []string{"plain", "two\nlines\x00\xff", strings.Repeat("é", 600), strings.Repeat("a", 1024)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clean := func(s string) bool {
			return len(s) <= 1024 && utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
		}
		if got := retrytopics.ErrorText(text); !clean(got) || clean(text) && got != text {
			t.Fatalf("%q becomes %q", text, got)
		}
	})
}
