//go:build integration && unix

package chaos

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	nodes  = 3
	script = "../../../deploy/kafka/kafka.sh"
)

// coordinatorTopics are those whose leaders coordinate groups and transactions.
var coordinatorTopics = []string{"__consumer_offsets", "__transaction_state"}

// A cluster is the Kafka that the script runs under the test's environment.
type cluster struct {
	dir     string
	brokers []string
	client  *kgo.Client
	admin   *kadm.Client
}

func connect(t *testing.T) *cluster {
	dir := os.Getenv("KAFKA_DIR")
	if dir == "" || os.Getenv("KAFKA_NODES") != strconv.Itoa(nodes) {
		t.Skip("kills brokers, so it needs a cluster of its own: run make chaos-short")
	}
	out, err := exec.Command(script, "brokers").Output()
	must(t, "list the brokers", err)
	return connectTo(t, string(out), dir)
}

// connectTo returns the cluster of some brokers. Its groups' logs go to dir.
func connectTo(t *testing.T, brokers, dir string) *cluster {
	c := &cluster{dir: dir, brokers: strings.Split(strings.TrimSpace(brokers), ",")}
	c.client = c.newClient(t)
	c.admin = kadm.NewClient(c.client)
	return c
}

func (c *cluster) options(own ...kgo.Opt) []kgo.Opt {
	return append(own, kgo.SeedBrokers(c.brokers...), kgo.MetadataMinAge(50*time.Millisecond))
}

func (c *cluster) newClient(t *testing.T, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(c.options(options...)...)
	must(t, "open a client", err)
	t.Cleanup(client.Close)
	return client
}

// node runs one of the script's commands on a node.
func (c *cluster) node(ctx context.Context, command string, id int32) error {
	if out, err := exec.CommandContext(ctx, script, command, strconv.Itoa(int(id))).CombinedOutput(); err != nil {
		return fmt.Errorf("%s node %d: %w\n%s", command, id, err, out)
	}
	return nil
}

// awaitPartitions waits until the metadata of every partition satisfies ok.
func (c *cluster) awaitPartitions(ctx context.Context, what string, ok func(topic string, p kmsg.MetadataResponseTopicPartition) bool) error {
	return await(ctx, what, func() bool {
		resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.client)
		if err != nil {
			return false
		}
		for _, t := range resp.Topics {
			if slices.ContainsFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return !ok(*t.Topic, p) }) {
				return false
			}
		}
		return len(resp.Topics) > 0
	})
}

// read returns the committed records of a topic that no one is writing to.
func (c *cluster) read(ctx context.Context, topic string) ([]*kgo.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var ends kadm.ListedOffsets
	err := await(ctx, "the end of "+topic, func() bool {
		var err error
		ends, err = c.admin.ListEndOffsets(ctx, topic)
		return err == nil && ends.Error() == nil
	})
	if err != nil {
		return nil, err
	}
	reader, err := kgo.NewClient(c.options(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())...)
	if err != nil {
		return nil, err
	}
	defer reader.Close()

	var records []*kgo.Record
	next := make([]int64, partitions)
	for partition, end := range ends[topic] {
		for next[partition] < end.Offset {
			fetches := reader.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return nil, err
			}
			for r := range fetches.RecordsAll() {
				if next[r.Partition] = r.Offset + 1; !r.Attrs.IsControl() {
					records = append(records, r)
				}
			}
		}
	}
	return records, nil
}
