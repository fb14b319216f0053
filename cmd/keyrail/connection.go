package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A connection is the flags that say how to reach Kafka.
type connection struct {
	brokers []string
}

func (c *connection) addFlags(cmd *cobra.Command) { addBrokersFlag(cmd, &c.brokers) }

// options returns what a client needs to connect, apart from the brokers.
func (c *connection) options() ([]kgo.Opt, error) {
	if len(c.brokers) == 0 {
		return nil, errors.New("missing --brokers HOST:PORT")
	}
	return []kgo.Opt{kgo.ClientID("keyrail")}, nil
}

// client returns a client that has yet to connect.
func (c *connection) client() (*kgo.Client, error) {
	options, err := c.options()
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(append(options, kgo.SeedBrokers(c.brokers...))...)
}
