package main

import (
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/worker/publish"
)

const progressEvery = 2 * time.Second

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

// check is to [publish.Config] what [routeOptions.check] is to a worker's.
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

// showProgress writes status as a line at each interval, until it is stopped.
func showProgress(w io.Writer, status func() string) (stop func()) {
	var writer sync.WaitGroup
	stopped := make(chan struct{})
	writer.Go(func() {
		for ticks := time.Tick(progressEvery); ; {
			select {
			case <-stopped:
				return
			case <-ticks:
				fmt.Fprintln(w, status())
			}
		}
	})
	return func() {
		close(stopped)
		writer.Wait()
	}
}

func countRecords(n int64) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprint(n, " records")
}
