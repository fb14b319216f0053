package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/worker"
)

// stoppedWithAKeyWaiting returns an empty group whose key "a" has offset 0 in a
// tier and offset 1 held, and would now succeed. Offset 2, of "b", is finished;
// offsets 3, of "a", and 4, of "b", are unread.
func stoppedWithAKeyWaiting(c *cluster) (*group, *account) {
	books := new(account)
	g := c.Group(1, worker.Route{Handler: books, Retry: untilHealed})
	g.Produce(event("a", "sick"), event("a", "ok"), event("b", "ok"))
	w := g.Start()
	g.AwaitCommitted(3)
	w.Stop()
	g.Produce(event("a", "ok"), event("b", "ok"))
	books.Heal()
	return g, books
}

func TestOperatorsSeekIsObeyedWithKeysWaiting(t *testing.T) {
	t.Parallel()
	tests := []struct {
		name   string
		seek   func(*group)
		a, b   []int64 // successes, with offset 5 produced after the seek
		logged string
	}{
		{
			name: "source rewound", seek: func(g *group) { g.Commit(g.Names.Source, 0, "") },
			a: []int64{0, 1, 0, 1, 3, 5}, b: []int64{2, 2, 4}, logged: "reading from offset 0",
		},
		{
			name: "source skipped to its end", seek: func(g *group) { g.Commit(g.Names.Source, 5, "") },
			a: []int64{0, 1, 5}, b: []int64{2}, logged: "reading from offset 5",
		},
		{
			name: "every topic reset to its start",
			seek: func(g *group) {
				for _, topic := range g.consumed() {
					g.Commit(topic, 0, "")
				}
			},
			a: []int64{0, 1, 0, 1, 3, 5}, b: []int64{2, 2, 4}, logged: "running what it holds from offset 0",
		},
		{
			name: "every topic reset to its end",
			seek: func(g *group) {
				for _, topic := range g.consumed() {
					g.Commit(topic, g.Committed(topic), "") // waits for the last markers
					g.Commit(topic, g.End(topic), "")
				}
			},
			a: []int64{5}, b: []int64{2}, logged: "offsets below",
		},
		{
			name: "group deleted",
			seek: func(g *group) {
				g.Commit(g.Names.Source, 3, "") // waits for the last markers
				_, err := g.Admin.DeleteGroup(g.Context(), g.Config.Group)
				g.must("delete the group", err)
			},
			a: []int64{0, 1, 0, 1, 3, 5}, b: []int64{2, 2, 4}, logged: "running what it holds from offset 0",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g, books := stoppedWithAKeyWaiting(c)
				test.seek(g)
				g.Produce(event("a", "ok"))
				w := g.Start()
				g.AwaitNoLag()
				g.AwaitLogged(test.logged)

				// A tier that is read from its start has a copy for each attempt.
				expectOffsets(t, "successes of the waiting key", slices.Compact(books.Successes("a")), test.a...)
				expectOffsets(t, "successes of the other key", books.Successes("b"), test.b...)
				g.Await("no key to be waiting", func() bool { return w.Load() == load{} })
			})
		})
	}
}

func TestSideCommitThatDoesNotMatchHaltsUntilTheNamedCure(t *testing.T) {
	t.Parallel()
	for name, meddle := range map[string]func(g *group, topic string){
		"reset": func(g *group, topic string) { g.Commit(topic, 0, "") },
		"deleted": func(g *group, topic string) {
			g.Commit(topic, 0, "") // waits for the last markers
			deleted, err := g.Admin.DeleteOffsets(g.Context(), g.Config.Group, kadm.TopicsSet{topic: {0: {}}})
			g.must("delete a commit", err)
			g.must("delete a commit", deleted[topic][0])
		},
	} {
		for i, side := range []string{"tier", "hold"} {
			t.Run(side+" "+name, func(t *testing.T) {
				scenario(t, func(t *testing.T, c *cluster) {
					g, books := stoppedWithAKeyWaiting(c)
					topic := g.consumed()[1+i]
					meddle(g, topic)
					w := g.Start()
					expectMentions(t, "the halt", w.AwaitHalted(), topic, "--to current", g.Names.Source+" --partition 0")
					w.Stop()
					expectOffsets(t, "successes while halted", books.Successes("a"))

					g.Commit(g.Names.Source, g.Committed(g.Names.Source), "")
					g.Start()
					g.AwaitNoLag()
					expectOffsets(t, "successes", slices.Compact(books.Successes("a")), 0, 1, 3)
					expectOffsets(t, "successes of the other key", books.Successes("b"), 2, 4)
				})
			})
		}
	}
}

func TestEarlierConsumersCommitIsResumedWhateverItsMetadata(t *testing.T) {
	t.Parallel()
	// If it were believed, this one would pass over offsets 3 and 4.
	ours := func(offset int64) string {
		return offsets.Commit{Progress: offsets.Progress{Holes: []int64{offset}, Next: 5}}.Metadata()
	}
	for name, metadata := range map[string]string{
		"none":                     "",
		"a member id":              "consumer-billing-1-6f1f0c52-8d0e-4d3c-9d1b-1c2f6f0a7e11",
		"the longest":              strings.Repeat("é", offsets.MaxMetadata),
		"control characters":       "\x00\x01\n\x7f",
		"only our prefix":          "keyrail/1:",
		"ours, cut short":          ours(2)[:len(ours(2))-3],
		"ours, for another offset": ours(1),
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(1, worker.Route{Retry: quick})
				g.Expect(g.ProduceTo(g.Names.Source, 0, distinctKeys(5, "ok")...)[2:]...)
				g.Commit(g.Names.Source, 2, metadata)
				g.Start()
				g.Finish()
				expectEqual(t, "calls", g.Story(), "2#1 3#1 4#1")
			})
		})
	}
}

func TestCommitThatCannotBeResumedHaltsAndIsLeftAlone(t *testing.T) {
	t.Parallel()
	tests := []struct {
		name     string
		offset   int64
		metadata string
		cure     string
	}{
		{"past the end", 1000, "", "--to earliest (or latest)"},
		{"of a newer release", 1, "keyrail/2:AAAA", "upgrade"},
		{"of another cluster", 1, offsets.Commit{Progress: offsets.Progress{Next: 1}, TopicID: [16]byte{7}}.Metadata(), "--to earliest"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(2, worker.Route{Retry: quick})
				gather := g.Metered()
				g.ProduceTo(g.Names.Source, 0, distinctKeys(3, "ok")...)
				g.Commit(g.Names.Source, test.offset, test.metadata)
				w := g.Start()
				g.ExpectOnlyFirstPartitionHalted(w, gather, test.cure)
				w.Stop()
				expectEqual(t, "the commit", g.Committed(g.Names.Source), test.offset)
			})
		})
	}
}

func TestTakingOverFromAnotherConsumerLeavesItsOtherCommitsAlone(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick})
		other := g.Config.Group + "-refunds"
		g.CreateTopic(other, 1)
		g.ProduceTo(other, 0, event("a", "ok"))
		g.ProduceTo(g.Names.Source, 0, distinctKeys(2, "ok")...)
		earlier := c.NewClient(kgo.ConsumerGroup(g.Config.Group), kgo.ConsumeTopics(g.Names.Source, other), kgo.DisableAutoCommit())
		for read := 0; read < 3; {
			fetches := earlier.PollFetches(g.Context())
			g.must("consume", fetches.Err())
			read += fetches.NumRecords()
		}
		g.must("commit", earlier.CommitUncommittedOffsets(g.Context()))
		earlier.Close()

		g.Produce(event("a", "fail ok"))
		g.Start()
		g.Finish()
		expectEqual(t, "calls", g.Story(), "2#1 2#2")
		expectEqual(t, "the commit of the other topic", g.Committed(other), 1)
	})
}
