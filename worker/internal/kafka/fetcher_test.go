package kafka

import (
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// The control topic is read at two offsets at once.
func TestTwoCursorsOnOnePartitionEachGetTheirOwnRecords(t *testing.T) {
	t.Parallel()
	const topic, records = "control", 10
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic))
	defer broker.Close()
	c, err := Connect(t.Context(), Options{Brokers: broker.ListenAddrs(), MaxBatchBytes: 1 << 20, Logger: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for range records { // a batch each
		if err := c.client.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	if err := c.Watch(t.Context(), []string{topic}); err != nil {
		t.Fatal(err)
	}

	// While the lane is busy, both cursors come to wait for the same request.
	l, _ := c.topology.leader(topic, 0)
	setBusy := func(bytes int) {
		c.fetcher.mu.Lock()
		defer c.fetcher.mu.Unlock()
		c.fetcher.busy[lane{l.broker, quickLane}] = bytes
	}
	setBusy(1)
	news := make(chan struct{}, 1)
	var reads []func() (core.Run, bool, error)
	starts := []int64{2, 7}
	for _, from := range starts {
		cursor := c.Open(topic, c.topology.get(topic).id, 0, func() { Signal(news) })
		read := func() (core.Run, bool, error) { return cursor.Read(core.Read{From: from, To: records}, 1<<20, false) }
		if _, ok, err := read(); ok || err != nil {
			t.Fatalf("a read with no fetch returned %t, %v", ok, err)
		}
		reads = append(reads, read)
	}
	setBusy(0)
	c.fetcher.kick()

	for i, read := range reads {
		run, ok, err := read()
		for ; !ok && err == nil; run, ok, err = read() {
			select {
			case <-news:
			case <-time.After(time.Minute):
				t.Fatalf("no records from offset %d", starts[i])
			}
		}
		if err != nil || len(run.Records) == 0 || run.Records[0].Offset != starts[i] {
			t.Errorf("the read from offset %d returned %+v, %v", starts[i], run.Records, err)
		}
	}
}
