package admin

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// A Route is one group's work on one source topic, as an operator sees it. Its
// methods need only Kafka: no worker has to be reachable.
type Route struct {
	// Client must have only options for connecting.
	Client *kgo.Client
	Names  retrytopics.Names
}

// checkPartitions refuses a partition that a topic with count of them lacks.
func checkPartitions(topic string, count int, partitions []int32) error {
	for _, p := range partitions {
		if p < 0 || int(p) >= count {
			return fmt.Errorf("topic %s has no partition %d: use 0 to %d", topic, p, count-1)
		}
	}
	return nil
}

// only returns the spans of the given partitions, or all if none is given.
func only(spans []scan.Span, partitions []int32) []scan.Span {
	return slices.DeleteFunc(slices.Clone(spans), func(s scan.Span) bool {
		return len(partitions) > 0 && !slices.Contains(partitions, s.Partition)
	})
}
