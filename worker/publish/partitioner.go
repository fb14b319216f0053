package publish

import (
	"hash/crc32"
	"hash/fnv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Partitioner maps keys to partitions as some other client does by default.
// All the producers of a topic must agree, or a key's records are split between
// partitions and lose their order. Records with a null key are spread out.
type Partitioner int

const (
	// PartitionJava is murmur2, as in the Java client and franz-go.
	PartitionJava Partitioner = iota
	// PartitionSarama is FNV-1a, as in sarama.
	PartitionSarama
	// PartitionLibrdkafka is CRC-32, as in librdkafka and the clients built on
	// it. They spread records with an empty key; here that is a key like any
	// other, as with librdkafka's "consistent" setting.
	PartitionLibrdkafka
)

// keylessRun is how many bytes of records without a key go to one partition.
const keylessRun = 64 << 10

func (p Partitioner) build() kgo.Partitioner {
	var hasher kgo.PartitionerHasher // nil is murmur2
	switch p {
	case PartitionSarama:
		hasher = kgo.SaramaCompatHasher(func(key []byte) uint32 {
			h := fnv.New32a()
			h.Write(key)
			return h.Sum32()
		})
	case PartitionLibrdkafka:
		hasher = func(key []byte, n int) int { return int(crc32.ChecksumIEEE(key) % uint32(n)) }
	}
	return kgo.UniformBytesPartitioner(keylessRun, true, true, hasher)
}
