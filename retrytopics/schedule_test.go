package retrytopics_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

func TestScheduleDelaysAndTiers(t *testing.T) {
	t.Parallel()
	const s = time.Second
	type delays = []time.Duration
	for _, tc := range []struct {
		name        string
		schedule    retrytopics.Schedule
		want, tiers delays // want is cut at six
	}{
		{"zero", retrytopics.Schedule{}, delays{s, 30 * s, 300 * s}, delays{s, 30 * s, 300 * s}},
		{"empty", retrytopics.List(), nil, nil},
		{"unsorted", retrytopics.List(2*s, s, 2*s), delays{2 * s, s, 2 * s}, delays{s, 2 * s}},
		{"immediate", retrytopics.List(s).WithImmediate(2), delays{0, 0, s}, delays{s}},
		{"lower limit", retrytopics.Schedule{}.WithLimit(1), delays{s}, delays{s}},
		{"higher limit", retrytopics.List(s, 2*s).WithLimit(3), delays{s, 2 * s, 2 * s}, delays{s, 2 * s}},
		{"exponential", retrytopics.Exponential(s, time.Hour, 3), delays{s, 2 * s, 4 * s}, delays{s, 2 * s, 4 * s}},
		{"forever", retrytopics.Exponential(s, 3*s, retrytopics.Forever), delays{s, 2 * s, 3 * s, 3 * s, 3 * s, 3 * s}, delays{s, 2 * s, 3 * s}},
	} {
		if err := tc.schedule.Validate(); err != nil {
			t.Fatalf("%s: %v", tc.name, err)
		}
		var got delays
		for n := 1; n <= 6; n++ {
			if d, ok := tc.schedule.Delay(n); ok {
				got = append(got, d)
			}
		}
		if tiers := tc.schedule.Tiers(); !slices.Equal(got, tc.want) || !slices.Equal(tiers, tc.tiers) {
			t.Errorf("%s: delays %v and tiers %v, want %v and %v", tc.name, got, tiers, tc.want, tc.tiers)
		}
	}
}

func TestValidateNamesTheBadValue(t *testing.T) {
	t.Parallel()
	for want, s := range map[string]retrytopics.Schedule{
		"-1 immediate":        retrytopics.List().WithImmediate(-1),
		"limit of -2":         retrytopics.List(time.Second).WithLimit(-2),
		"no delay":            retrytopics.List().WithLimit(retrytopics.Forever),
		"jitter of 1.5":       retrytopics.List().WithJitter(1.5),
		"jitter of NaN":       retrytopics.List().WithJitter(math.NaN()),
		"delay of 0s":         retrytopics.Exponential(0, time.Second, 3),
		"delay of 1.5ms":      retrytopics.List(1500 * time.Microsecond),
		"delay of 721h":       retrytopics.List(721 * time.Hour),
		"23 different delays": retrytopics.Exponential(time.Millisecond, time.Hour, retrytopics.Forever),
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
