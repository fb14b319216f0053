// Package load generates records and writes them to Kafka.
package load

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
)

// A Spread is how records are shared among keys.
type Spread string

// The spreads.
const (
	Uniform    Spread = "uniform"
	Zipf       Spread = "zipf" // the nth key's share is proportional to n^-0.7
	RoundRobin Spread = "round-robin"
)

const zipfExponent = 0.7

// A Shape describes a data set. Equal shapes give equal data sets.
type Shape struct {
	Records    int
	Partitions int
	Keys       int
	Spread     Spread
	ValueBytes int
	Zstd       bool
}

// String names the shape in characters that a topic's name may have.
func (s Shape) String() string {
	name := fmt.Sprintf("%dx%dB-%dp-%d-%s", s.Records, s.ValueBytes, s.Partitions, s.Keys, s.Spread)
	if s.Zstd {
		name += "-zstd"
	}
	return name
}

// A Set is a data set. Its records are numbered from zero, in the order in
// which they are produced.
type Set struct {
	Shape
	keys []int32 // by record
}

// Generate returns the data set of a shape.
func Generate(shape Shape) *Set {
	random := rand.New(rand.NewPCG(1, 2))
	var draw func(record int) int
	switch shape.Spread {
	case Uniform:
		draw = func(int) int { return random.IntN(shape.Keys) }
	case RoundRobin:
		draw = func(record int) int { return record % shape.Keys }
	case Zipf: // rand.Zipf needs an exponent above 1
		cumulative, sum := make([]float64, shape.Keys), 0.0
		for k := range cumulative {
			sum += math.Pow(float64(k+1), -zipfExponent)
			cumulative[k] = sum
		}
		draw = func(int) int { return sort.SearchFloat64s(cumulative, random.Float64()*sum) }
	}
	s := &Set{shape, make([]int32, shape.Records)}
	for record := range s.keys {
		s.keys[record] = int32(draw(record))
	}
	return s
}

// Key returns the number of a record's key.
func (s *Set) Key(record int64) int32 { return s.keys[record] }

// Partition returns a record's partition.
func (s *Set) Partition(record int64) int32 { return s.keys[record] % int32(s.Partitions) }

// Backlog returns the number of records in each partition.
func (s *Set) Backlog() []int64 {
	counts := make([]int64, s.Partitions)
	for record := range int64(s.Records) {
		counts[s.Partition(record)]++
	}
	return counts
}

// HottestShare returns the share of the records that the busiest key has.
func (s *Set) HottestShare() float64 {
	counts := make([]int, s.Keys)
	for _, key := range s.keys {
		counts[key]++
	}
	return float64(slices.Max(counts)) / float64(s.Records)
}
