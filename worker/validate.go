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
	// A commit has room for the records of one batch, and some to spare.
	largestBatch = 2000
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
		r.Horizon = cmp.Or(r.Horizon, 30*24*time.Hour)
		r.Outputs = slices.Clone(r.Outputs)
		if r.Batch.Handler != nil {
			r.Batch.Size = cmp.Or(r.Batch.Size, 100)
		}
		switch {
		case r.SideTopics != AllSideTopics:
		case c.Broadcast:
			r.SideTopics = NoSideTopics
		case r.AtMostOnce:
			r.SideTopics = DeadLetterOnly
		}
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
	case strings.TrimSpace(c.Group) == "" && !c.Broadcast:
		return errors.New("Config.Group is empty: name the consumer group")
	case len(c.Routes) == 0:
		return errors.New("Config.Routes is empty: add a route with a Topic and a Handler")
	}
	if err := retrytopics.CheckTemplate(cmp.Or(c.SideTopicTemplate, retrytopics.DefaultTemplate)); err != nil {
		return fmt.Errorf("Config.SideTopicTemplate %w", err)
	}
	if c.SharedConcurrency > 0 && !slices.ContainsFunc(c.Routes, func(r Route) bool { return r.shares(&c) }) {
		return errors.New("Config.SharedConcurrency is set, but every route has a Concurrency of its own: unset it on those that share")
	}
	for i, r := range c.Routes {
		if err := cmp.Or(r.validate(&c), r.validateFlow(c)); err != nil {
			return fmt.Errorf("Config.Routes[%d].%w", i, err)
		}
		if slices.ContainsFunc(c.Routes[:i], func(o Route) bool { return o.Topic == r.Topic }) {
			return fmt.Errorf("Config.Routes has topic %q twice: a group reads a topic once, so run the second route in a worker with another Group", r.Topic)
		}
		for _, side := range r.plan(&c).Topics() {
			if slices.ContainsFunc(c.Routes, func(o Route) bool { return o.Topic == side || slices.Contains(o.Outputs, side) }) {
				return fmt.Errorf("Config.Routes has topic %q, which is a side topic of %q: do not write to it, and read it only with another Group", side, r.Topic)
			}
		}
	}
	if err := cmp.Or(
		known("Balancer", c.Balancer, BalanceServerSide),
		within("SessionTimeout", c.SessionTimeout, 100*time.Millisecond, time.Hour),
		within("DrainTimeout", c.DrainTimeout, time.Millisecond, longestTimeout),
		within("CheckpointInterval", c.CheckpointInterval, time.Millisecond, time.Hour),
		notNegative("SharedConcurrency", c.SharedConcurrency),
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
func (r Route) validate(c *Config) error {
	if err := retrytopics.CheckName(r.Topic); err != nil {
		return fmt.Errorf("Topic is unfit: %w", err)
	}
	if err := r.Retry.Validate(); err != nil {
		return fmt.Errorf("Retry has %w", err)
	}
	f, isFunc := r.Handler.(HandlerFunc)
	batch, isBatchFunc := r.Batch.Handler.(BatchHandlerFunc)
	if isFunc && f == nil || isBatchFunc && batch == nil || (r.Handler == nil) == (r.Batch.Handler == nil) {
		return errors.New("Handler and Batch.Handler are both nil or both set: set one")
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
	case r.Park && (r.Order != OrderKey || r.SideTopics != AllSideTopics):
		return errors.New("Park keeps a key's records in the hold topic: use OrderKey and AllSideTopics")
	case r.Park && r.DeadLetterRetention != 0:
		return errors.New("Park would keep a key waiting for a dead letter that has expired: unset DeadLetterRetention")
	case r.Fuse.Ratio > 0 && r.Fuse.DeadLetters == 0:
		return errors.New("Fuse.DeadLetters is zero, so the fuse would never blow: set the count beside the Ratio")
	}
	for _, side := range r.plan(c).Topics() {
		if err := retrytopics.CheckName(side); err != nil {
			return fmt.Errorf("SideTopics are named after the group and the topic, so rename the group or use NoSideTopics: %w", err)
		}
	}
	return nil
}

// validateFlow is validate for the settings that say when records run.
func (r Route) validateFlow(c Config) error {
	const century = 100 * 365 * 24 * time.Hour
	if err := cmp.Or(
		within("Batch.Size", r.Batch.Size, 0, largestBatch),
		within("Batch.Wait", r.Batch.Wait, 0, time.Hour),
		within("Priority", r.Priority, 0, highestPriority),
		within("RateLimit.PerSecond", cmp.Or(r.RateLimit.PerSecond, 1), 1e-4, 1e9),
		within("MaxAge", cmp.Or(r.MaxAge, time.Second), time.Millisecond, century),
		within("Delay", cmp.Or(r.Delay, time.Second), time.Millisecond, century),
		within("Horizon", r.Horizon, time.Millisecond, century),
	); err != nil {
		return err
	}
	for _, topic := range r.Outputs {
		if err := retrytopics.CheckName(topic); err != nil {
			return fmt.Errorf("Outputs has an unfit topic: %w", err)
		}
	}
	timers := r.Scheduled || r.AllowDefer
	switch {
	case r.Batch.Handler == nil && (r.Batch.Size != 0 || r.Batch.Wait != 0):
		return errors.New("Batch has a Size or a Wait but no Handler: set that in place of the route's")
	case r.Priority > 0 && !r.shares(&c):
		return errors.New("Priority is for a route in the shared pool: set Config.SharedConcurrency, and not the route's Concurrency")
	case c.Broadcast && (r.SideTopics != NoSideTopics || timers || r.AtMostOnce || len(r.Outputs) > 0 || r.RateLimit.WholeGroup):
		return errors.New("SideTopics, Scheduled, AllowDefer, AtMostOnce, Outputs and RateLimit.WholeGroup need a group: unset them, or Config.Broadcast")
	case r.AtMostOnce && (r.SideTopics != DeadLetterOnly || timers || !r.Retry.IsZero()):
		return errors.New("AtMostOnce calls a record once and dead-letters it if it fails: unset Retry, SideTopics, Scheduled and AllowDefer")
	case timers && (r.SideTopics != AllSideTopics || r.Order == OrderPartition):
		return errors.New("Scheduled and AllowDefer keep records in side topics: use AllSideTopics, and OrderKey or OrderNone")
	case timers && r.Delay > 0:
		return errors.New("Delay reads the source late, which would make every due time late too: use it, or Scheduled and AllowDefer")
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
