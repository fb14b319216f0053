package admin

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/retrytopics"
)

func TestRightsCoverTheRoutesTopicsAndNoOthers(t *testing.T) {
	for _, template := range []string{"", "x.{topic}_{group}_{kind}", "{kind}.{group}.{topic}", "{group}.{kind}.{topic}"} {
		plan := Plan{
			Names: retrytopics.Names{Group: "billing", Source: "orders", Template: template},
			Tiers: []time.Duration{time.Second, time.Hour}, Hold: true, DLQ: true, Timers: true,
		}
		otherGroup, otherSource := plan, plan
		otherGroup.Names.Group, otherSource.Names.Source = "billing.eu", "orders.eu"
		for role, rights := range map[string][]Right{"worker": plan.WorkerRights(), "operator": plan.OperatorRights(), "creator": plan.CreatorRights()} {
			on := func(topic string) string { return required(lacking(rights, kmsg.ACLResourceTypeTopic, topic, 0)) }
			for _, topic := range plan.Topics() {
				if on(topic) == "" {
					t.Errorf("the %s has no right to %s", role, topic)
				}
			}
			for _, topic := range append(otherGroup.Topics(), otherSource.Topics()...) {
				if on(topic) != "" {
					t.Errorf("the %s has %s on %s", role, on(topic), topic)
				}
			}
		}
	}
}
