package retrytopics_test

import (
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

func TestSideTopicNames(t *testing.T) {
	t.Parallel()
	n := retrytopics.Names{Group: "billing", Source: "orders"}
	for want, got := range map[string]string{
		"billing.orders.hold":         n.Hold(),
		"billing.orders.control":      n.Control(),
		"ops_orders-billing-dlq":      retrytopics.Names{Group: "billing", Source: "orders", Template: "ops_{topic}-{group}-{kind}"}.DLQ(),
		"billing.orders.dlq":          n.DLQ(),
		"billing.orders.retry.1500ms": n.Tier(1500 * time.Millisecond),
		"billing.orders.retry.90s":    n.Tier(90 * time.Second),
		"billing.orders.retry.5m":     n.Tier(300 * time.Second),
		"billing.orders.retry.48h":    n.Tier(48 * time.Hour),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCheckName(t *testing.T) {
	t.Parallel()
	for name, legal := range map[string]bool{
		"a.B_c-1": true, strings.Repeat("a", 249): true,
		"": false, ".": false, "..": false, "a b": false, "a/b": false, "a\n": false, "é": false, strings.Repeat("a", 250): false,
	} {
		if err := retrytopics.CheckName(name); (err == nil) != legal {
			t.Errorf("%q: got %v, want legal to be %t", name, err, legal)
		}
	}
}

func TestCheckTemplate(t *testing.T) {
	t.Parallel()
	for template, fit := range map[string]bool{
		retrytopics.DefaultTemplate: true, "ops_{topic}-{group}-{kind}": true,
		"": false, "{topic}.{kind}": false, "{group}.{topic}": false, "{group}.{topic}.{kind}.{kind}": false,
		"{group}/{topic}/{kind}": false, "{env}.{group}.{topic}.{kind}": false,
	} {
		if err := retrytopics.CheckTemplate(template); (err == nil) != fit {
			t.Errorf("%q: got %v, want fit to be %t", template, err, fit)
		}
	}
}
