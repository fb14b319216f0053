package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

func randomWord(random *rand.Rand) string {
	word := make([]byte, 8)
	for i := range word {
		word[i] = byte('a' + random.IntN(26))
	}
	return string(word)
}

func TestErrorsAreGroupedDespiteIdsAndNames(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	kinds := map[string]func() string{
		"webhook pay:8080 answered 500: order * of *": func() string {
			return fmt.Sprintf("webhook pay:8080 answered 500: order %08x-%04x of %.2f", random.Uint32(), 1+random.IntN(9), random.Float64()*100)
		},
		"webhook pay:8080 answered 504: order * of 3": func() string { return fmt.Sprintf("webhook pay:8080 answered 504: order %d of 3", random.Int()) },
		`no customer "* *"`:                           func() string { return fmt.Sprintf(`no customer "%s %s"`, randomWord(random), randomWord(random)) },
		"cannot mail *":                               func() string { return "cannot mail " + randomWord(random) + "@example.com" },
		"read: connection refused":                    func() string { return "read: connection refused" },
		"read: connection reset":                      func() string { return "read: connection reset" },
	}
	var groups errorGroups
	for range 1000 {
		for pattern, next := range kinds {
			failure := retrytopics.Failure{Error: next()}
			groups.add(failure, time.Now())
			var filter letterFilter
			if err := filter.setError(pattern); err != nil || !filter.matches(admin.Letter{Record: new(kgo.Record), Failure: failure}) {
				t.Fatalf("--error %q does not select %q: %v", pattern, failure.Error, err)
			}
		}
	}
	for _, g := range groups.sorted() {
		if kinds[g.Pattern] == nil || g.Letters != 1000 {
			t.Errorf("%d letters are grouped as %q", g.Letters, g.Pattern)
		}
	}
}

func TestErrorsWithNothingInCommonAreAllCounted(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	var groups errorGroups
	for range 2000 {
		groups.add(retrytopics.Failure{Error: strings.Repeat(randomWord(random)+" ", 5)}, time.Now())
	}
	if sorted := groups.sorted(); len(sorted) != maxGroups+1 || sorted[0].Pattern != anyWord || sorted[0].Letters != 2000-maxGroups {
		t.Errorf("%d groups, the first %+v", len(sorted), sorted[0])
	}
}

func TestPeriodsStayFew(t *testing.T) {
	t.Parallel()
	bySecond := map[int64]int{5: 1} // long before the rest
	for second := range int64(600) {
		bySecond[86400+second] = 2
	}
	seconds, periods := intoPeriods(bySecond)
	var counts []int
	for _, p := range periods {
		counts = append(counts, p.Letters)
	}
	if want := append([]int{1}, slices.Repeat([]int{120}, 10)...); seconds != 60 || !slices.Equal(counts, want) {
		t.Errorf("periods of %d s with %v, want minutes with %v", seconds, counts, want)
	}
}
