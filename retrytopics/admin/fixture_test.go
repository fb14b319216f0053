package admin

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
)

// A stage is a route whose partition 0 a test fills as a worker would.
type stage struct {
	Route
	t       *testing.T
	cluster *kfake.Cluster
	writer  *kgo.Client
}

func newStage(t *testing.T) *stage {
	t.Parallel()
	n := retrytopics.Names{Group: "billing", Source: "orders", Template: "{kind}-1s-{group}-{topic}"}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1),
		kfake.SeedTopics(2, n.Source, n.Hold(), n.DLQ(), n.Control(), n.Tier(time.Minute), n.Timer(time.Minute)))
	must(t, err)
	t.Cleanup(cluster.Close)
	connect := func(opts ...kgo.Opt) *kgo.Client {
		client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(cluster.ListenAddrs()...))...)
		must(t, err)
		t.Cleanup(client.Close)
		return client
	}
	return &stage{Route{Client: connect(), Names: n}, t, cluster, connect(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write appends a record with any blocks, and returns its offset. The key "-" is null.
func (s *stage) write(topic, key string, blocks ...retrytopics.Block) int64 {
	s.t.Helper()
	r := &kgo.Record{Topic: topic, Value: []byte("payload"), Headers: []kgo.RecordHeader{{Key: "own", Value: []byte("header")}}}
	if key != "-" {
		r.Key = []byte(key)
	}
	for _, b := range blocks {
		for _, h := range b.Append(nil) {
			r.Headers = append(r.Headers, kgo.RecordHeader(h))
		}
	}
	must(s.t, s.writer.ProduceSync(s.t.Context(), r).FirstErr())
	return r.Offset
}

func (s *stage) commit(topic string, next int64, holes ...int64) {
	s.t.Helper()
	c := offsets.Commit{Progress: offsets.Progress{Next: next, Holes: holes}}
	var commits kadm.Offsets
	commits.Add(kadm.Offset{Topic: topic, At: c.Offset(), LeaderEpoch: -1, Metadata: c.Metadata()})
	must(s.t, kadm.NewClient(s.writer).CommitAllOffsets(s.t.Context(), s.Names.Group, commits))
}

func (s *stage) purge(topic string, before int64) {
	s.t.Helper()
	var upTo kadm.Offsets
	upTo.AddOffset(topic, 0, before, -1)
	deleted, err := kadm.NewClient(s.writer).DeleteRecords(s.t.Context(), upTo)
	must(s.t, err)
	must(s.t, deleted.Error())
}

// copyOf returns the block of a failed copy of a source offset.
func copyOf(offset int64) retrytopics.Block {
	return retrytopics.Block{
		Origin:  retrytopics.Origin{Topic: "orders", Offset: offset},
		Failure: retrytopics.Failure{Attempts: 1, First: time.UnixMilli(1000).UTC(), Cause: retrytopics.CauseError, Error: "declined"},
	}
}
