package worker

import (
	"context"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

const sideEndsInterval = 10 * time.Second

// followSideEnds tells the partitions where their side logs end, until ctx does.
// An owner reads those only as far as it has written, so what an earlier owner's
// aborted transaction leaves there would count as lag for ever.
func (m *member) followSideEnds(ctx context.Context) {
	for kafka.Sleep(ctx, sideEndsInterval) {
		wanted, marks := map[string][]int32{}, map[*tenure]core.Mark{}
		for _, t := range m.tenures() {
			t.mu.Lock()
			marks[t] = t.state.Mark()
			t.mu.Unlock()
			for log, topic := range t.topics {
				if log != core.Source && topic.needed {
					wanted[topic.name] = append(wanted[topic.name], t.partition.number)
				}
			}
		}
		ends := m.cluster.Ends(ctx, wanted)
		for t, mark := range marks {
			t.mu.Lock()
			for log, topic := range t.topics {
				if end, ok := ends(topic.name, t.partition.number); ok && !m.cluster.Replaced(topic.name, topic.id) {
					t.state.SideEnd(mark, log, end)
				}
			}
			if t.state.Hungry() {
				kafka.Signal(t.wake)
			}
			t.mu.Unlock()
		}
	}
}
