package worker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
)

const (
	// Four times this must fit in a Kafka response.
	largestRecord = 200 << 20
	// Kafka carries the timeouts that follow from these as 32-bit milliseconds.
	longestTimeout = 7 * 24 * time.Hour
)

// withDefaults returns a copy of c with no zero value left to interpret.
func (c Config) withDefaults() Config {
	c.Brokers, c.Routes, c.ClientOptions = slices.Clone(c.Brokers), slices.Clone(c.Routes), slices.Clone(c.ClientOptions)
	var longest time.Duration
	for i := range c.Routes {
		r := &c.Routes[i]
		r.Timeout = cmp.Or(r.Timeout, 30*time.Second)
		r.Fuse.Window = cmp.Or(r.Fuse.Window, time.Minute)
		longest = max(longest, r.Timeout)
	}
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 45*time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, longest)
	c.CheckpointInterval = cmp.Or(c.CheckpointInterval, time.Second)
	c.MaxBufferedBytes = cmp.Or(c.MaxBufferedBytes, 64<<20)
	c.MaxWaitingKeys = cmp.Or(c.MaxWaitingKeys, 100_000)
	c.MaxRecordBytes = cmp.Or(c.MaxRecordBytes, 16<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func (c Config) validate() error {
	switch {
	case len(c.Brokers) == 0 || slices.Contains(c.Brokers, ""):
		return fmt.Errorf("Config.Brokers is %q: list at least one host:port, and no empty one", c.Brokers)
	case strings.TrimSpace(c.Group) == "":
		return errors.New("Config.Group is empty: name the consumer group")
	case len(c.Routes) == 0:
		return errors.New("Config.Routes is empty: add a route with a Topic and a Handler")
	}
	for i, r := range c.Routes {
		if err := r.validate(c.Group); err != nil {
			return fmt.Errorf("Config.Routes[%d].%w", i, err)
		}
		if slices.ContainsFunc(c.Routes[:i], func(o Route) bool { return o.Topic == r.Topic }) {
			return fmt.Errorf("Config.Routes has topic %q twice: a group reads a topic once, so run the second route in a worker with another Group", r.Topic)
		}
		for _, side := range r.plan(c.Group).Topics() {
			if slices.ContainsFunc(c.Routes, func(o Route) bool { return o.Topic == side }) {
				return fmt.Errorf("Config.Routes has topic %q, which is a side topic of %q: read it in a worker with another Group", side, r.Topic)
			}
		}
	}
	if err := cmp.Or(
		known("Balancer", c.Balancer, BalanceServerSide),
		within("SessionTimeout", c.SessionTimeout, 100*time.Millisecond, time.Hour),
		within("DrainTimeout", c.DrainTimeout, time.Millisecond, longestTimeout),
		within("CheckpointInterval", c.CheckpointInterval, time.Millisecond, time.Hour),
		notNegative("MaxBufferedBytes", c.MaxBufferedBytes),
		notNegative("MaxWaitingKeys", c.MaxWaitingKeys),
		within("MaxRecordBytes", c.MaxRecordBytes, 1<<10, largestRecord),
		onlyConnecting(c.ClientOptions),
	); err != nil {
		return fmt.Errorf("Config.%w", err)
	}
	return nil
}

// validate returns an error that starts with the name of a field.
func (r Route) validate(group string) error {
	if err := retrytopics.CheckName(r.Topic); err != nil {
		return fmt.Errorf("Topic is unfit: %w", err)
	}
	if err := r.Retry.Validate(); err != nil {
		return fmt.Errorf("Retry has %w", err)
	}
	if f, ok := r.Handler.(HandlerFunc); r.Handler == nil || ok && f == nil {
		return errors.New("Handler is nil: set it")
	}
	if err := cmp.Or(
		notNegative("Concurrency", r.Concurrency),
		known("Order", r.Order, OrderNone),
		within("Timeout", r.Timeout, time.Millisecond, longestTimeout),
		known("SideTopics", r.SideTopics, NoSideTopics),
		notNegative("Fuse.DeadLetters", r.Fuse.DeadLetters),
		within("Fuse.Ratio", r.Fuse.Ratio, 0, 1),
		within("Fuse.Window", r.Fuse.Window, time.Millisecond, longestTimeout),
	); err != nil {
		return err
	}
	switch {
	case r.DeadLetterRetention != 0 && r.DeadLetterRetention < time.Millisecond:
		return fmt.Errorf("DeadLetterRetention is %v: use at least 1ms, or zero to keep dead letters for ever", r.DeadLetterRetention)
	case r.SkipFailed && r.SideTopics != NoSideTopics:
		return errors.New("SkipFailed is for a route with no dead-letter topic: set SideTopics to NoSideTopics, or unset it")
	case r.Fuse.Ratio > 0 && r.Fuse.DeadLetters == 0:
		return errors.New("Fuse.DeadLetters is zero, so the fuse would never blow: set the count beside the Ratio")
	}
	for _, side := range r.plan(group).Topics() {
		if err := retrytopics.CheckName(side); err != nil {
			return fmt.Errorf("SideTopics are named after the group and the topic, so rename the group or use NoSideTopics: %w", err)
		}
	}
	return nil
}

func notNegative(field string, n int) error {
	if n < 0 {
		return fmt.Errorf("%s is %d: use a positive number, or zero for the default", field, n)
	}
	return nil
}

func within[T cmp.Ordered](field string, v, least, most T) error {
	if v >= least && v <= most {
		return nil
	}
	return fmt.Errorf("%s is %v: use %v to %v, or zero for the default", field, v, least, most)
}

func known[T ~int](field string, v, last T) error {
	if v < 0 || v > last {
		return fmt.Errorf("%s is %d: use one of the constants of %T", field, v, v)
	}
	return nil
}

func onlyConnecting(options []kgo.Opt) error {
	for i, option := range options {
		switch option.(type) {
		case nil:
			return fmt.Errorf("ClientOptions[%d] is nil: remove it", i)
		case kgo.GroupOpt, kgo.ConsumerOpt, kgo.ProducerOpt:
			return fmt.Errorf("ClientOptions[%d] is for consuming, producing or groups, which the worker controls: pass only options for connecting", i)
		}
	}
	return nil
}
