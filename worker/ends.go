package worker

import (
	"context"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

const (
	sideEndsInterval = 10 * time.Second
	// The control logs' ends are listed more often, and for a while after one has
	// moved, more often still. A long poll would add them to every fetch of the source.
	controlInterval, busyControlInterval = time.Second, 100 * time.Millisecond
	controlBusyFor                       = 3 * time.Second
)

// followEnds tells the partitions where their logs end, until ctx does.
// That is how they learn of commands. They read the other side logs only as far
// as they have written, so what an earlier owner's aborted transaction leaves
// there would count as lag for ever.
func (m *member) followEnds(ctx context.Context) {
	listedAll, moved := time.Now(), time.Time{}
	for interval := controlInterval; kafka.Sleep(ctx, interval); {
		all := time.Since(listedAll) >= sideEndsInterval
		if all {
			listedAll = time.Now()
		}
		if m.listEnds(ctx, all) {
			moved = time.Now()
		}
		if interval = controlInterval; time.Since(moved) < controlBusyFor {
			interval = busyControlInterval
		}
	}
}

// listEnds lists the sources and the control logs, or all logs. It reports whether a
// control log has grown.
func (m *member) listEnds(ctx context.Context, all bool) (commands bool) {
	wanted, marks := map[string][]int32{}, map[*tenure]core.Mark{}
	for _, t := range m.tenures() {
		t.mu.Lock()
		marks[t] = t.state.Mark()
		t.mu.Unlock()
		for log, topic := range t.topics {
			if log == core.Control || log == core.Source || all && topic.needed {
				wanted[topic.name] = append(wanted[topic.name], t.partition.number)
			}
		}
	}
	ends := m.cluster.Ends(ctx, wanted)
	for t, mark := range marks {
		t.mu.Lock()
		for log, topic := range t.topics {
			if end, ok := ends(topic.name, t.partition.number); ok && !m.cluster.Replaced(topic.name, topic.id) {
				if log == core.Source {
					t.sourceEnd = end
				} else if t.state.SideEnd(mark, log, end) {
					commands = commands || log == core.Control
					kafka.Signal(t.wake)
				}
			}
		}
		t.mu.Unlock()
	}
	return commands
}
