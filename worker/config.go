package worker

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/retrytopics"
)

// Config describes a worker. Brokers, Group and Routes are required; the zero
// value of any other field is its default.
type Config struct {
	// Brokers are the host:port addresses to bootstrap from.
	Brokers []string
	// Group is the consumer group. It also starts the names of the side topics
	// and of the transactional id.
	Group string
	// SideTopicTemplate names the side topics; "{group}.{topic}.{kind}" by
	// default, where a kind is such as "dlq" or "retry.30s".
	SideTopicTemplate string
	// Routes are the topics to consume, each once.
	Routes []Route
	// SharedConcurrency is the most calls at once of all the routes that have no
	// Concurrency of their own. They take turns by their Priority.
	SharedConcurrency int
	// Broadcast gives this worker every record that is written after it starts.
	// It joins no group and stores nothing, so Group only labels its logs and
	// metrics, and may be empty. All its routes are [NoSideTopics].
	Broadcast bool

	// Balancer is how the group shares out partitions.
	Balancer Balancer
	// SessionTimeout is how long the group waits for a silent worker before
	// its partitions move; 45s by default. With [BalanceServerSide] the broker
	// decides, and this must not be more than its setting.
	SessionTimeout time.Duration
	// DrainTimeout is how long running calls may go on after a shutdown or a
	// revocation begins; by default, the longest Timeout among the routes.
	DrainTimeout time.Duration
	// CheckpointInterval is how often progress is committed; 1s by default.
	// Records that wait to be written bring a checkpoint forward, to at most
	// 100ms away.
	CheckpointInterval time.Duration

	// MaxBufferedBytes caps the records that wait in memory; 64 MiB by
	// default. It is shared equally among the assigned partitions.
	MaxBufferedBytes int
	// MaxWaitingKeys caps the keys that wait for a retry; 100,000 by default,
	// shared equally among the assigned partitions. A partition at its share
	// stops reading its source until some are through.
	MaxWaitingKeys int
	// MaxRecordBytes is the largest record, uncompressed, that can be copied to
	// a side topic; 16 MiB by default. A partition halts if it has to copy a
	// larger one, or to read a batch of more than four times this size.
	MaxRecordBytes int

	// Logger gets the worker's log; [slog.Default] by default.
	Logger *slog.Logger
	// Registerer, if set, has the worker's metrics while it runs.
	Registerer prometheus.Registerer
	// TracerProvider, if set, gets a span for each call.
	TracerProvider trace.TracerProvider
	// Propagator reads and writes the trace context in a record's headers, if
	// there is a TracerProvider; the W3C one by default.
	Propagator propagation.TextMapPropagator
	// ClientOptions go to each franz-go client that the worker opens. They are
	// for connecting: TLS, SASL, a dialer, a client id, hooks. Options that
	// make a client consume, join a group or transact are refused.
	ClientOptions []kgo.Opt
}

// A Route sends the records of one topic to one handler.
type Route struct {
	Topic   string
	Handler Handler
	// Batch takes the place of Handler, to handle many records in one call.
	Batch Batch
	// Outputs are the topics that the handler may write to with [Record.Emit].
	Outputs []string

	// Filter, if set, is asked before each attempt, from several goroutines at
	// once. A record that it refuses is skipped.
	Filter func(*Record) bool
	// MaxAge, if set, sheds a record that is older when its turn comes. Age runs
	// from the record's due time, or else from its timestamp. A replay is never shed.
	MaxAge time.Duration

	// Concurrency is the most calls at once on this worker, across the topic's
	// partitions. Zero means one for each partition, unless the worker has a
	// SharedConcurrency.
	Concurrency int
	// Priority, from 0 to 9, ranks the routes of [Config.SharedConcurrency]. The
	// highest goes first, but one turn in 16 goes to the partition that has
	// waited longest.
	Priority int
	// RateLimit caps how fast calls start.
	RateLimit RateLimit
	// Order is which records wait for each other.
	Order Order
	// Timeout ends a call's context; 30s by default. A call may get up to 2%
	// longer, since calls that start together share a deadline.
	Timeout time.Duration

	// Delay runs each record no sooner than this long after its timestamp. The
	// source is read late, and nothing is copied.
	Delay time.Duration
	// Scheduled runs a record that has a keyrail-deliver-at header no sooner than
	// that time. AllowDefer lets the handler return [Defer], as Scheduled also
	// does. With either, the route keeps timer topics.
	Scheduled, AllowDefer bool
	// Horizon is how far ahead a due time may lie; 30 days by default. A record
	// with a later one is dead-lettered.
	Horizon time.Duration

	// AtMostOnce commits records before it calls the handler, and dead-letters
	// one at its first failure. A crash then loses records in place of repeating
	// them: up to a few thousand for each partition.
	AtMostOnce bool
	// Retry is the retry schedule: 1s, 30s and 5m by default.
	Retry retrytopics.Schedule
	// SideTopics is which topics the route keeps beside its source.
	SideTopics SideTopics
	// Park makes a dead letter's key wait until an operator replays or skips the
	// letter. It needs [OrderKey], [AllSideTopics] and no DeadLetterRetention.
	Park bool
	// DeadLetterRetention is the retention that the dead-letter topic is
	// created with; unlimited by default.
	DeadLetterRetention time.Duration
	// SkipFailed, with [NoSideTopics], skips a record that cannot succeed.
	// Without it such a record halts its partition.
	SkipFailed bool

	// DisableOutageGuard makes every failure spend an attempt, even when all
	// calls are failing or the handler says [Unavailable].
	DisableOutageGuard bool
	// Fuse, if set, stops the route when it dead-letters too much.
	Fuse Fuse
}

// A RateLimit spaces a route's calls evenly. Retries count, each record of a
// batch counts, and records that are filtered or shed do not. The wait for it
// is not part of a call's timeout.
type RateLimit struct {
	PerSecond float64 // zero means no limit
	// WholeGroup makes it the limit of all the group's workers together. Each
	// takes the share of it that it has of the topic's partitions.
	WholeGroup bool
}

// Order says which records of a partition wait for each other.
type Order int

const (
	// OrderKey runs a key's records one at a time, in offset order. Records
	// with a null key have no order among themselves; an empty key is a key.
	OrderKey Order = iota
	// OrderPartition runs a partition's records one at a time, in offset order.
	// A failed record is retried in place while its partition waits, so the
	// only side topic is the dead-letter topic.
	OrderPartition
	// OrderNone makes no record wait for another.
	OrderNone
)

// SideTopics says which topics a route keeps beside its source.
type SideTopics int

const (
	// AllSideTopics keeps retry tiers, a hold topic and a dead-letter topic.
	AllSideTopics SideTopics = iota
	// DeadLetterOnly retries in place: a failed record and its followers wait
	// in memory, and its attempts are counted afresh by the next owner.
	DeadLetterOnly
	// NoSideTopics retries in place, writes nothing and needs only the right
	// to read.
	NoSideTopics
)

// Balancer is a way for a group to share out partitions. All the workers of a
// group use the same one.
type Balancer int

const (
	// BalanceCooperative moves only the partitions that have to move.
	BalanceCooperative Balancer = iota
	// BalanceRange takes all partitions back at each rebalance.
	BalanceRange
	// BalanceServerSide is the consumer protocol of Kafka 4 (KIP-848). On a
	// broker without it, the group is cooperative.
	BalanceServerSide
)

// A Fuse guards against a bad deploy. It blows when, within one Window, a
// worker has dead-lettered at least DeadLetters of a route's records and they
// are at least Ratio of those it finished. The route then starts no call on
// that worker until an operator resumes it or the worker is restarted.
type Fuse struct {
	DeadLetters int           // zero means no fuse
	Ratio       float64       // from 0 to 1
	Window      time.Duration // a minute by default
}
