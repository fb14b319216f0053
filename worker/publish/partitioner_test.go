package publish_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/keyrail/keyrail/worker/publish"
)

func TestPartitionersMatchPublishedHashes(t *testing.T) {
	t.Parallel()
	const n = 13
	java := func(hash int32) int32 { return hash & 0x7fffffff % n }
	sarama := func(hash uint32) int32 { return max(int32(hash)%n, -(int32(hash) % n)) }
	for partitioner, want := range map[publish.Partitioner]map[string]int32{
		// The hashes are those of testMurmur2 in Kafka's UtilsTest.
		publish.PartitionJava: {
			"21": java(-973932308), "foobar": java(-790332482), "abc": java(479470107),
			"a-little-bit-long-string": java(-985981536), "a-little-bit-longer-string": java(-1486304829),
		},
		// FNV-1a's test vectors, reduced as sarama's hashPartitioner does.
		publish.PartitionSarama: {"": sarama(0x811c9dc5), "a": sarama(0xe40c292c), "foobar": sarama(0xbf9cf968), "fo": sarama(0x6222e842)},
		// CRC-32's check values, reduced as rd_kafka_msg_partitioner_consistent does.
		publish.PartitionLibrdkafka: {"": 0, "123456789": 0xcbf43926 % n, "abc": 0x352441c2 % n},
	} {
		c := newFake(t, n, "keys")
		p := c.publisher(publish.Config{Partitioner: partitioner})
		for key := range want {
			must(t, p.Send(t.Context(), publish.Record{Topic: "keys", Key: []byte(key)}))
		}
		for _, r := range c.read("keys", len(want)) {
			if r.Partition != want[string(r.Key)] {
				t.Errorf("partitioner %d puts %q in %d, want %d", partitioner, r.Key, r.Partition, want[string(r.Key)])
			}
		}
	}
}

func TestPartitionersMatchKcat(t *testing.T) {
	t.Parallel()
	const keys = 200
	for partitioner, setting := range map[publish.Partitioner]string{
		publish.PartitionLibrdkafka: "consistent_random",
		publish.PartitionJava:       "murmur2_random",
		publish.PartitionSarama:     "fnv1a_random",
	} {
		c := newCluster(t, 7, "keys")
		if _, err := exec.LookPath("kcat"); err != nil && c.fake != nil {
			t.Skip("kcat is not installed")
		}
		p := c.publisher(publish.Config{Partitioner: partitioner})
		var lines strings.Builder
		for i := range keys {
			fmt.Fprintf(&lines, "order-%d:v\n", i)
			must(t, p.SendAsync(t.Context(), publish.Record{Topic: "keys", Key: fmt.Append(nil, "order-", i)}, nil))
		}
		must(t, p.Flush(t.Context()))
		kcat := exec.CommandContext(t.Context(), "kcat", "-P", "-K:", "-b", c.brokers[0], "-t", c.prefix+"keys", "-X", "partitioner="+setting)
		kcat.Stdin = strings.NewReader(lines.String())
		if out, err := kcat.CombinedOutput(); err != nil {
			t.Fatalf("kcat: %v\n%s", err, out)
		}
		places := map[string]bool{}
		for _, r := range c.read("keys", 2*keys) {
			places[fmt.Sprintf("%s %d", r.Key, r.Partition)] = true
		}
		if len(places) != keys {
			t.Errorf("%d keys are not where %s puts them", len(places)-keys, setting)
		}
	}
}
