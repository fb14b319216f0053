//go:build integration && unix

package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAuditExcusesOnlyTheStatedLimit(t *testing.T) {
	// Three records of one key, all of which succeed.
	var source []*kgo.Record
	for offset := range int64(3) {
		source = append(source, &kgo.Record{Offset: offset, Key: []byte("a"), Value: []byte{0}})
	}
	by := func(process int, offset int64, start, end instant) call {
		return call{position: position{0, offset}, process: process, attempt: 1, checksum: checksum(source[0].Key, source[0].Value), start: start, end: end}
	}
	// Process 1 meets the fault from 10 to 50, and recovers a partition at 70.
	successor := []call{by(2, 0, 20, 21), by(2, 1, 22, 23), by(2, 2, 24, 25)}
	tests := []struct {
		name   string
		fault  faultKind
		victim int
		calls  []call
		broken string
	}{
		{"a frozen call finishes beside the next", frozen, 1, []call{by(1, 0, 5, 55)}, ""},
		{"a cut-off call finishes beside the next", cut, 1, []call{by(1, 0, 5, 55)}, ""},
		{"a killed call never ends", killed, 1, []call{by(1, 0, 5, never)}, ""},
		{"a call starts at the thaw", frozen, 1, []call{by(1, 0, 51, 52)}, ""},
		{"a thawed worker goes on with a key", frozen, 1, []call{by(1, 0, 5, 51), by(1, 1, 52, 53)}, "after a freeze"},
		{"an old record comes alone after recovery", frozen, 1, []call{by(1, 0, 71, 72)}, "a repeat is a rewind"},
		{"a cut-off worker starts a call", cut, 1, []call{by(1, 0, 30, 31)}, "a repeat is a rewind"},
		{"the fault was another worker's", frozen, 3, []call{by(1, 0, 5, 55)}, "while process 1 ran"},
		{"the fault was a broker's", brokerKilled, 0, []call{by(1, 0, 5, 55)}, "while process 1 ran"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			h := history{
				calls:      append(test.calls, successor...),
				faults:     []fault{{test.fault, test.victim, 10, 50}},
				recoveries: map[int][]instant{1: {1, 70}},
			}
			_, err := h.audit(t, "orders", source, nil)
			if (err == nil) != (test.broken == "") || !strings.Contains(fmt.Sprint(err), test.broken) {
				t.Errorf("got %v, want %q", err, test.broken)
			}
		})
	}
}
