package admin

import (
	"testing"

	"github.com/keyrail/keyrail/retrytopics"
)

func TestPauseIsTrustedOnlyPastWhatWouldLiftAnEarlierOne(t *testing.T) {
	for _, command := range []retrytopics.Command{retrytopics.Resume, retrytopics.Drain} {
		t.Run(string(command), func(t *testing.T) {
			s := newStage(t)
			lift := s.write(s.Names.Control(), "-", retrytopics.Block{Command: command})
			pause := s.write(s.Names.Control(), "-", retrytopics.Block{Command: retrytopics.Pause})
			survey, err := s.Survey(t.Context())
			must(t, err)
			targets, err := s.pauseTargets(t.Context(), survey, map[int32]int64{0: pause + 1})
			if must(t, err); targets[0] != lift+1 {
				t.Errorf("the control topic must be committed to %d, want %d", targets[0], lift+1)
			}
		})
	}
}
