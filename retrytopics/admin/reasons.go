package admin

import (
	"slices"
	"strconv"
	"strings"
)

// Reasons has a reason for each of some partitions.
type Reasons map[int32]string

// String gives each reason once, after its partitions.
func (r Reasons) String() string {
	partitions, lines := map[string][]int{}, []string(nil)
	for partition, reason := range r {
		partitions[reason] = append(partitions[reason], int(partition))
	}
	for reason, numbers := range partitions {
		slices.Sort(numbers)
		var list []string
		for _, n := range numbers {
			list = append(list, strconv.Itoa(n))
		}
		if len(list) == 1 {
			lines = append(lines, "partition "+list[0]+": "+reason)
		} else {
			lines = append(lines, "partitions "+strings.Join(list, ", ")+": "+reason)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}
