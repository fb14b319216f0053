package e2e

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/keyrail/keyrail/worker"
)

// guarded is a kfake on which the user "app" starts with no rights.
var guarded = setup{
	options: []kfake.Opt{
		kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.Superuser("PLAIN", "admin", "admin"), kfake.User("PLAIN", "app", "app"),
	},
	login: loginAs("admin"),
}

func loginAs(user string) []kgo.Opt {
	return []kgo.Opt{kgo.SASL(plain.Auth{User: user, Pass: user}.AsMechanism())}
}

// rights returns what a worker may need, by a name for each right.
func (g *group) rights() map[string]*kadm.ACLBuilder {
	prefix := g.Config.Group + "."
	literal := func() *kadm.ACLBuilder { return kadm.NewACLs().ResourcePatternType(kadm.ACLPatternLiteral) }
	prefixed := func() *kadm.ACLBuilder { return kadm.NewACLs().ResourcePatternType(kadm.ACLPatternPrefixed) }
	return map[string]*kadm.ACLBuilder{
		"read source":          literal().Topics(g.Names.Source).Operations(kadm.OpRead),
		"read group":           literal().Groups(g.Config.Group).Operations(kadm.OpRead),
		"create side topics":   prefixed().Topics(prefix).Operations(kadm.OpCreate),
		"describe side topics": prefixed().Topics(prefix).Operations(kadm.OpDescribeConfigs),
		"read side topics":     prefixed().Topics(prefix).Operations(kadm.OpRead),
		"write side topics":    prefixed().Topics(prefix).Operations(kadm.OpWrite),
		"transact":             prefixed().TransactionalIDs(prefix).Operations(kadm.OpWrite),
	}
}

// Grant makes the group's workers log in as "app", with the rights that match.
func (g *group) Grant(matches func(right string) bool) {
	g.t.Helper()
	g.Config.ClientOptions = loginAs("app")
	for name, right := range g.rights() {
		if !matches(name) {
			continue
		}
		results, err := g.Admin.CreateACLs(g.Context(), right.Allow("User:app").AllowHosts("*"))
		g.must("grant "+name, err)
		for _, r := range results {
			g.must("grant "+name, r.Err)
		}
	}
}

func allBut(rights ...string) func(string) bool {
	return func(right string) bool { return !slices.Contains(rights, right) }
}

func TestNoSideTopicsNeedsOnlyReadRights(t *testing.T) {
	kfakeScenario(t, guarded, func(t *testing.T, c *cluster) {
		g := c.Group(2, worker.Route{SideTopics: worker.NoSideTopics, SkipFailed: true, Concurrency: 8, Retry: quick})
		g.Grant(func(right string) bool { return right == "read source" || right == "read group" })
		events := traffic(t, 1000, 50)
		g.Produce(events...)
		w := g.Start()
		g.Finish()
		expectEqual(t, "records skipped", int(w.Stats().Skipped), doomed(events))
		expectEqual(t, "failed checkpoints", w.Stats().FailedCheckpoints, 0)
	})
}

func TestOnePrefixCoversAllRights(t *testing.T) {
	kfakeScenario(t, guarded, func(t *testing.T, c *cluster) {
		g := c.Group(2, worker.Route{Retry: quick})
		g.Grant(allBut())
		events := traffic(t, 1000, 50)
		g.Produce(events...)
		g.Start()
		expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
	})
}

func TestTopicsMadeBeforehandNeedNoRightToCreate(t *testing.T) {
	kfakeScenario(t, guarded, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick.WithLimit(1)})
		g.Grant(allBut("create side topics"))
		for _, topic := range append(g.consumed()[1:], g.Names.DLQ(), g.Names.Control()) {
			g.CreateTopic(topic, 1, "retention.ms=-1", "max.message.bytes=20000000")
		}
		g.Produce(event("a", "fail"), event("a", "ok"))
		g.Start()
		g.Finish()
		expectEqual(t, "calls", g.Story(), "0#1 0#2 1#1")
	})
}

func TestMissingRightShowsAtStart(t *testing.T) {
	t.Parallel()
	for right, mention := range map[string]string{
		"read source":        "orders-",
		"read group":         "billing-",
		"create side topics": "Create",
		"read side topics":   "Read",
		"write side topics":  "Write",
		"transact":           ".keyrail.",
	} {
		t.Run(right, func(t *testing.T) {
			kfakeScenario(t, guarded, func(_ *testing.T, c *cluster) {
				g := c.Group(1, worker.Route{Retry: quick})
				g.Grant(allBut(right))
				g.ExpectRefusal(mention)
			})
		})
	}
}
