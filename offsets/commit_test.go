package offsets_test

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/offsets"
)

// Groups in the field hold commits like the files in testdata/v1, so those
// never change: a new format gets a folder of its own.
var version1 = map[string]offsets.Commit{
	"idle":     {Progress: offsets.Progress{Next: 42}, Checkpoint: 1},
	"timers":   {Progress: offsets.Progress{Next: 42}, Checkpoint: 1, Timing: true},
	"paused":   {Progress: offsets.Progress{Next: 42}, Checkpoint: 1, Replaying: true, Paused: true, Still: true},
	"draining": {Progress: offsets.Progress{Next: 42}, Checkpoint: 1, Draining: true},
	"pending": {
		Progress:   offsets.Progress{Next: 5_000_000_900, Holes: []int64{5_000_000_000, 5_000_000_001, 5_000_000_700}},
		Checkpoint: 12345,
		TopicID:    [16]byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
		Tiers:      []time.Duration{200 * time.Millisecond, 5 * time.Minute},
		Holding:    true,
	},
}

func TestVersion1CommitsParseWhole(t *testing.T) {
	t.Parallel()
	for name, want := range version1 {
		text, err := os.ReadFile("testdata/v1/" + name + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		metadata := strings.TrimSpace(string(text))
		if got, err := offsets.Parse(want.Offset(), metadata); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s parses as %+v, %v; want %+v", name, got, err, want)
		}
		// An older worker reads this release's commits during a rolling deploy.
		if got := want.Metadata(); got != metadata {
			t.Errorf("%s is written as %s, want %s", name, got, metadata)
		}
	}
}

func TestParseRefusesWhatIsNotOurs(t *testing.T) {
	t.Parallel()
	ours := version1["idle"].Metadata()
	for _, tc := range []struct {
		name, metadata string
		offset         int64
		want           error
	}{
		{"blanked by a reset", "", 42, offsets.ErrForeign},
		{"another client's member id", "kgo-6f1c2a", 42, offsets.ErrForeign},
		{"carried to another offset", ours, 43, offsets.ErrForeign},
		{"cut short", ours[:len(ours)-2], 42, offsets.ErrForeign},
		{"altered", strings.Replace(ours, "AAA", "ABA", 1), 42, offsets.ErrForeign},
		{"format 0", strings.Replace(ours, "/1:", "/0:", 1), 42, offsets.ErrForeign},
		{"format 2", "keyrail/2:anything", 42, offsets.ErrNewerFormat},
	} {
		if _, err := offsets.Parse(tc.offset, tc.metadata); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.name, err, tc.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range version1 {
		f.Add(c.Offset(), c.Metadata())
	}
	f.Add(int64(-1), "keyrail/2:")
	f.Fuzz(checkParse)
}

// FuzzParseBody gets past the checksum, which stops nearly all of FuzzParse.
func FuzzParseBody(f *testing.F) {
	const prefix = "keyrail/1:"
	for _, c := range version1 {
		b, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(c.Metadata(), prefix))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(c.Offset(), b[:len(b)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, offset int64, body []byte) {
		summed := binary.BigEndian.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body))
		checkParse(t, offset, prefix+base64.RawURLEncoding.EncodeToString(summed))
	})
}

// checkParse checks that whatever Parse accepts is safe to resume from.
func checkParse(t *testing.T, offset int64, metadata string) {
	c, err := offsets.Parse(offset, metadata)
	if err != nil {
		if !errors.Is(err, offsets.ErrForeign) && !errors.Is(err, offsets.ErrNewerFormat) {
			t.Fatalf("unexpected error %v", err)
		}
		return
	}
	last := int64(-1)
	for _, next := range append(slices.Clone(c.Holes), c.Next) {
		if next <= last {
			t.Fatalf("offsets are negative or out of order: %+v", c)
		}
		last = next
	}
	if len(c.Tiers) > offsets.MaxTiers || slices.ContainsFunc(c.Tiers, func(d time.Duration) bool { return d <= 0 }) {
		t.Fatalf("impossible tiers: %v", c.Tiers)
	}
	wantProgress(t, offsets.NewTracker(c.Progress, 0), c.Next, c.Holes...)
	if again, err := offsets.Parse(offset, c.Metadata()); err != nil || !reflect.DeepEqual(again, c) {
		t.Fatalf("%+v comes back as %+v, %v", c, again, err)
	}
}
