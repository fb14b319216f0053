package admin

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

func expectLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestPendingIsWhatCommitsAndMarkersLeave(t *testing.T) {
	s := newStage(t)
	tier, timer, hold := s.Names.Tier(time.Minute), s.Names.Timer(time.Minute), s.Names.Hold()
	for offset := range int64(4) {
		s.write(tier, "a", copyOf(offset))
	}
	s.write(tier, "junk")
	s.commit(tier, 3, 1)
	s.write(timer, "t", copyOf(4))
	s.commit(timer, 0)
	s.write(s.Names.Control(), "-", retrytopics.Block{Command: retrytopics.Pause})

	s.write(hold, "b", copyOf(5))
	s.write(hold, "c", copyOf(6))
	s.write(hold, "b", copyOf(7))
	s.write(hold, "b", retrytopics.Block{Release: &retrytopics.Release{Offset: 0, Held: 1}})
	s.write(hold, "p", retrytopics.Block{Park: &retrytopics.Park{Offset: 8}})
	s.write(hold, "q", retrytopics.Block{Park: &retrytopics.Park{Offset: 9}})
	s.write(hold, "p", retrytopics.Block{Park: &retrytopics.Park{Offset: 8, Lifted: true}})
	s.commit(hold, 0)

	commits, err := s.fetchCommits(t.Context())
	must(t, err)
	var got []string
	parked, err := s.readPending(t.Context(), commits, nil, func(p pendingRecord) error {
		got = append(got, fmt.Sprintf("%s %v %s%s %d", p.place, p.Delay, p.Record.Key, p.Command, p.Origin.Offset))
		return nil
	})
	must(t, err)
	expectLines(t, got, "control 0s pause 0", "tier 1m0s a 1", "tier 1m0s a 3", "timer 1m0s t 4", "hold 0s c 6", "hold 0s b 7")
	if len(parked) != 1 || string(parked[0].Key) != "q" || parked[0].Origin != 9 {
		t.Errorf("parked: %+v, want q by offset 9", parked)
	}
}

func TestRouteThatHasNeverRun(t *testing.T) {
	s := newStage(t)
	s.Names.Group = "other"
	commits, err := s.fetchCommits(t.Context())
	must(t, err)
	_, err = s.readPending(t.Context(), commits, nil, func(pendingRecord) error { return errors.New("a record is pending") })
	must(t, err)
	if err := s.Letters(t.Context(), nil, nil); !errors.Is(err, errNoDLQ) {
		t.Errorf("Letters returns %v, want errNoDLQ", err)
	}
}

func TestReceiptsResolveLetters(t *testing.T) {
	s := newStage(t)
	dlq := s.Names.DLQ()
	for offset := range int64(5) {
		s.write(dlq, "a", copyOf(10+offset))
	}
	s.write(dlq, "junk")
	s.write(dlq, "-", retrytopics.Block{Command: retrytopics.Replay, Resolved: []int64{0, 3, 1 << 60}})
	s.write(dlq, "-", retrytopics.Block{Command: retrytopics.Skip, Resolved: []int64{1}})
	s.purge(dlq, 1)

	var got []string
	note := func(l Letter) error {
		got = append(got, fmt.Sprintf("%d %s %d", l.Origin.Offset, l.Resolved, len(l.Headers())))
		return nil
	}
	must(t, s.Letters(t.Context(), nil, note))
	must(t, s.Letters(t.Context(), []int32{1}, note))
	expectLines(t, got, "11 skip 1", "12  1", "13 replay 1", "14  1")

	status, err := s.Status(t.Context())
	must(t, err)
	if unresolved := status.Total().DeadLetters; unresolved != 2 {
		t.Errorf("the status counts %d letters, want 2", unresolved)
	}
}
