package offsets_test

import (
	"os"
	"strings"
	"testing"

	"github.com/keyrail/keyrail/offsets"
)

func TestVersion1NoteParsesWhole(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/v1/note.txt")
	if err != nil {
		t.Fatal(err)
	}
	metadata := strings.TrimSpace(string(text))
	want := offsets.Note{Member: "keyrail-7", Halted: "no right to read orders", Outage: true, FuseBlown: true}
	if got, ok := offsets.ParseNote(metadata); !ok || got != want || want.Metadata() != metadata {
		t.Errorf("it parses as %+v, %t, and is written as %s", got, ok, want.Metadata())
	}
}

func TestLongHaltIsCutToFitACommit(t *testing.T) {
	t.Parallel()
	halt := strings.Repeat("é<", 3000)
	metadata := offsets.Note{Halted: halt}.Metadata()
	if got, ok := offsets.ParseNote(metadata); !ok || len(metadata) > offsets.MaxMetadata || got.Halted == "" || !strings.HasPrefix(halt, got.Halted) {
		t.Errorf("a note of %d bytes parses as %q, %t", len(metadata), got.Halted, ok)
	}
}
