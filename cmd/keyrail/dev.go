package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/keyrail/keyrail/retrytopics"
)

const maxDevPartitions = 10_000

type devOptions struct {
	port       int
	topics     []string
	partitions int
}

func newDevCommand() *cobra.Command {
	var o devOptions
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run an in-memory Kafka broker on loopback",
		Long: `Dev runs a broker on 127.0.0.1 until it is stopped, for local work with any
Kafka client. It is franz-go's kfake, not Apache Kafka, and it keeps everything
in memory. A topic is created when a client asks for that, as kcat does and
keyrail's own commands do not.`,
		Example: "  keyrail dev --topic orders",
		Args:    noArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.IntVar(&o.port, "port", 9092, "port to listen on; 0 picks a free one")
	f.VarP(listFlag{&o.topics, "name", retrytopics.CheckName}, "topic", "t", "topic to create at the start; repeat for several")
	f.IntVar(&o.partitions, "partitions", 4, "partitions of a new topic")
	return cmd
}

func (o *devOptions) run(ctx context.Context, stdout io.Writer) error {
	switch {
	case o.port < 0 || o.port > 65535:
		return fmt.Errorf("--port is %d: use 1 to 65535, or 0 for any free port", o.port)
	case o.partitions < 1 || o.partitions > maxDevPartitions:
		return fmt.Errorf("--partitions is %d: use 1 to %d", o.partitions, maxDevPartitions)
	}
	cluster, err := kfake.NewCluster(
		kfake.Ports(o.port),
		kfake.AllowAutoTopicCreation(),
		kfake.DefaultNumPartitions(o.partitions),
		kfake.SeedTopics(int32(o.partitions), o.topics...),
	)
	if err != nil {
		return failed(fmt.Errorf("start the broker: %w: choose another port with --port", err))
	}
	defer cluster.Close()

	addr, topic := cluster.ListenAddrs()[0], "orders"
	fmt.Fprintf(stdout, "Broker listening on %s. It keeps everything in memory; Ctrl-C stops it.\n", addr)
	if len(o.topics) > 0 {
		topic = o.topics[0]
		fmt.Fprintf(stdout, "Topics: %s (partitions: %d)\n", strings.Join(o.topics, ", "), o.partitions)
	}
	fmt.Fprintf(stdout, `
  echo 'order-1:{"cents":1200}' | kcat -P -b %[1]s -t %[2]s -K:
  keyrail run --brokers %[1]s --group dev --topic %[2]s --webhook http://localhost:8080/
`, addr, topic)
	<-ctx.Done()
	return nil
}
