package load

import (
	"math"
	"slices"
	"testing"
)

func TestSpreads(t *testing.T) {
	// Zipf's is 1 over the sum of n^-0.7 for n up to 100.
	for spread, want := range map[Spread]float64{Uniform: 0.01, RoundRobin: 0.01, Zipf: 0.0951} {
		shape := Shape{Records: 200_000, Partitions: 3, Keys: 100, Spread: spread}
		set := Generate(shape)
		if got := set.HottestShare(); math.Abs(got/want-1) > 0.1 {
			t.Errorf("%s: the hottest key has %v of the records, want about %v", spread, got, want)
		}
		if b := set.Backlog(); b[0]+b[1]+b[2] != int64(shape.Records) {
			t.Errorf("%s: the partitions have %v records", spread, b)
		}
		if !slices.Equal(set.keys, Generate(shape).keys) {
			t.Errorf("%s: one shape gave two data sets", spread)
		}
	}
}
