package publish

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/spans"
)

// The defaults of [Config].
const (
	DefaultMaxRecordBytes = 1_000_000 // fits a broker's default max.message.bytes
	DefaultTimeout        = 30 * time.Second
)

// LargestRecordBytes is the most that [Config.MaxRecordBytes] may be.
const LargestRecordBytes = 64 << 20

const (
	// batchFraming is more than a batch of one record adds to the record's size.
	batchFraming = 512
	// A broker refuses a longer transaction timeout by default.
	longestTimeout = 15 * time.Minute
)

// Config describes a publisher. Brokers is required; the zero value of any
// other field is its default.
type Config struct {
	// Brokers are the host:port addresses to bootstrap from.
	Brokers []string
	// TopicPrefix goes before each record's topic, as in "staging.".
	TopicPrefix string
	// Partitioner is how keys map to partitions.
	Partitioner Partitioner

	// RateLimit is the most records a second, on average; unlimited by default.
	RateLimit float64
	// MaxBufferedBytes caps the records that wait for the broker's confirm, and
	// the size of a transaction; by default 32 MiB, or two of the largest records.
	MaxBufferedBytes int
	// FailWhenFull makes a send return [ErrBufferFull] instead of waiting for room.
	FailWhenFull bool
	// MaxRecordBytes is the largest record, with its headers and uncompressed,
	// and so the largest batch. Keep it 512 bytes or more below the topics'
	// max.message.bytes.
	MaxRecordBytes int
	// Timeout is about how long a buffered record is retried before it fails,
	// and how long a transaction may take to write.
	Timeout time.Duration

	// TransactionalIDPrefix starts the publisher's transactional id, whose rest
	// is random; "keyrail.publish." by default.
	TransactionalIDPrefix string
	// TracerProvider, if set, gets a span for each record that is sent.
	TracerProvider trace.TracerProvider
	// Propagator writes the trace context into a record's headers; the W3C one
	// by default.
	Propagator propagation.TextMapPropagator
	// ClientOptions go to each franz-go client that the publisher opens: TLS,
	// SASL, compression, linger. Options for consuming are refused.
	ClientOptions []kgo.Opt
}

func (c Config) withDefaults() Config {
	c.Brokers, c.ClientOptions = slices.Clone(c.Brokers), slices.Clone(c.ClientOptions)
	c.MaxRecordBytes = cmp.Or(c.MaxRecordBytes, DefaultMaxRecordBytes)
	c.MaxBufferedBytes = cmp.Or(c.MaxBufferedBytes, max(32<<20, 2*c.MaxRecordBytes))
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.TransactionalIDPrefix = cmp.Or(c.TransactionalIDPrefix, "keyrail.publish.")
	c.Propagator = spans.OrDefault(c.Propagator)
	return c
}

func (c Config) validate() error {
	switch {
	case len(c.Brokers) == 0 || slices.Contains(c.Brokers, ""):
		return fmt.Errorf("Config.Brokers is %q: list at least one host:port, and no empty one", c.Brokers)
	case retrytopics.CheckName(c.TopicPrefix+"t") != nil:
		return fmt.Errorf("Config.TopicPrefix is %q: use fewer than 249 letters, digits, '.', '_' and '-'", c.TopicPrefix)
	case c.Partitioner < PartitionJava || c.Partitioner > PartitionLibrdkafka:
		return fmt.Errorf("Config.Partitioner is %d: use one of the Partition constants", c.Partitioner)
	case c.RateLimit < 0 || math.IsNaN(c.RateLimit):
		return fmt.Errorf("Config.RateLimit is %v: use records a second, or 0 for no limit", c.RateLimit)
	case c.MaxRecordBytes < 1 || c.MaxRecordBytes > LargestRecordBytes:
		return fmt.Errorf("Config.MaxRecordBytes is %d: use 1 to %d", c.MaxRecordBytes, LargestRecordBytes)
	case c.MaxBufferedBytes < 1:
		return fmt.Errorf("Config.MaxBufferedBytes is %d: use a positive number, or 0 for the default", c.MaxBufferedBytes)
	case c.Timeout < time.Second || c.Timeout > longestTimeout:
		return fmt.Errorf("Config.Timeout is %v: use 1s to %v", c.Timeout, longestTimeout)
	}
	for i, opt := range c.ClientOptions {
		switch opt.(type) {
		case nil:
			return fmt.Errorf("Config.ClientOptions[%d] is nil: remove it", i)
		case kgo.GroupOpt, kgo.ConsumerOpt:
			return fmt.Errorf("Config.ClientOptions[%d] is for consuming: pass only options for connecting and producing", i)
		}
	}
	return nil
}

// newClient puts last the options that Config has a field for, so that they win.
func (c Config) newClient(own ...kgo.Opt) (*kgo.Client, error) {
	defaults := []kgo.Opt{kgo.ClientID("keyrail"), kgo.DisableClientMetrics(), kgo.MetadataMinAge(250 * time.Millisecond)}
	required := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.RecordPartitioner(c.Partitioner.build()),
		kgo.ProducerBatchMaxBytes(int32(c.MaxRecordBytes + batchFraming)),
		kgo.RecordDeliveryTimeout(c.Timeout),
		// The publisher keeps the limit: see Publisher.admit.
		kgo.MaxBufferedRecords(math.MaxInt), kgo.MaxBufferedBytes(0),
	}
	client, err := kgo.NewClient(slices.Concat(defaults, c.ClientOptions, required, own)...)
	if err != nil {
		return nil, fmt.Errorf("configure the Kafka client: %w", err)
	}
	return client, nil
}
