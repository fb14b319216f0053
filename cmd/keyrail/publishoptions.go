package main

import (
	"fmt"
	"log/slog"
	"math"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/worker/publish"
)

// publishOptions are the flags of the commands that send records.
type publishOptions struct {
	connection
	publish.Config // check fills in the connection
}

func (o *publishOptions) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	o.connection.addFlags(cmd)
	f.Var(newChoice(&o.Partitioner, []option[publish.Partitioner]{
		{"java", publish.PartitionJava}, {"sarama", publish.PartitionSarama}, {"librdkafka", publish.PartitionLibrdkafka},
	}), "partitioner", "`client` to map keys to partitions like: java, sarama or librdkafka")
	f.Float64Var(&o.RateLimit, "rate", 0, "most `records` a second (default no limit)")
	f.IntVar(&o.MaxRecordBytes, "max-record-bytes", publish.DefaultMaxRecordBytes, "largest record or batch; keep it below the topic's max.message.bytes")
}

// check refuses bad flags, and completes the [publish.Config].
func (o *publishOptions) check() (err error) {
	o.Brokers = o.brokers
	switch o.ClientOptions, err = o.options(); {
	case err != nil:
		return err
	case o.RateLimit < 0 || math.IsNaN(o.RateLimit):
		return fmt.Errorf("--rate is %v: use records a second, or 0 for no limit", o.RateLimit)
	case o.MaxRecordBytes < 1 || o.MaxRecordBytes > publish.LargestRecordBytes:
		return fmt.Errorf("--max-record-bytes is %d: use 1 to %d", o.MaxRecordBytes, publish.LargestRecordBytes)
	}
	return nil
}

// trace gives the publisher what the OTEL_* variables ask for. The caller
// flushes once the publisher has stopped.
func (o *publishOptions) trace(log *slog.Logger) (flush func()) {
	t := startTelemetry(log)
	o.TracerProvider, o.Propagator = t.provider, t.propagator
	return t.flush
}
