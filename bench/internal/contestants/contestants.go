// Package contestants sets up keyrail and its peers, each as a competent user
// would: reading committed records, and committing only those that finished.
package contestants

import (
	"context"
	"time"

	"github.com/keyrail/keyrail/bench/internal/pass"
)

// A Name names a contestant in flags and results.
type Name string

// The contestants.
const (
	Keyrail          Name = "keyrail"
	OneByOne         Name = "one-by-one"
	OneTopic         Name = "one-topic"
	Bare             Name = "bare"
	Lanes            Name = "lanes"
	Sarama           Name = "sarama"
	KafkaGo          Name = "kafka-go"
	HTTPLoop         Name = "http-loop"
	ParallelConsumer Name = "parallel-consumer"
	Spring           Name = "spring"
)

// A Contestant is a consumer in Go or on the JVM.
type Contestant struct {
	// Consume runs a Go contestant.
	Consume pass.Consumer
	// MainClass runs a JVM contestant, from the module of its name under jvm.
	MainClass string
	// Serial says that it makes at most one call at a time for a partition.
	Serial bool
}

// OnJVM reports whether c runs on the JVM.
func (c Contestant) OnJVM() bool { return c.MainClass != "" }

// All has every contestant.
var All = map[Name]Contestant{
	Keyrail:          {Consume: consumeKeyrail},
	OneByOne:         {Consume: consumeOneByOne},
	OneTopic:         {Consume: consumeOneByOne},
	Bare:             {Consume: consumeBare, Serial: true},
	Lanes:            {Consume: consumeLanes},
	Sarama:           {Consume: consumeSarama, Serial: true},
	KafkaGo:          {Consume: consumeKafkaGo, Serial: true},
	HTTPLoop:         {Consume: postInLoop},
	ParallelConsumer: {MainClass: "keyrail.bench.ParallelConsumerPeer"},
	Spring:           {MainClass: "keyrail.bench.SpringPeer", Serial: true},
}

// commitInterval is keyrail's default, which every peer is given too.
const commitInterval = time.Second

// handleInPlace retries a record where it stands, which is how a plain consumer
// keeps key order. It reports false if ctx ended before the record finished.
func handleInPlace(ctx context.Context, h *pass.Handler, partition int32, value []byte) bool {
	// An empty handler is spared the check: its loop ends with the next poll.
	if h.Sleep > 0 && ctx.Err() != nil {
		return false
	}
	for attempt := 1; h.Handle(partition, value, attempt) != nil; attempt++ {
		select {
		case <-time.After(h.PeerRetryDelay()):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// unlessStopped drops an error that comes of ctx having ended.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
