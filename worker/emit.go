package worker

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

// An Output is a record that a handler writes. Its key picks the partition as
// the Java client does. Outputs without a key are spread over all partitions,
// except under [OrderPartition], where they keep the number of their input's.
type Output struct {
	Topic      string // one of [Route.Outputs]
	Key, Value []byte
	Headers    []Header
}

// Emit writes a copy of o in the same transaction as r's offset if r succeeds,
// and otherwise not at all: a read_committed reader sees it once. It does not
// block, and is safe for concurrent use. Return its error, which is permanent
// if the record is too large or lacks a key that its topic needs.
//
// If outputs borrow r's keyrail-id header, "/1", "/2" and so on are added to it
// from the second output on, so that none passes for another's duplicate.
//
// On a worker that traces, o gets the call's trace context, unless its headers
// have one that is not r's.
func (r *Record) Emit(o Output) error {
	if r.emitted == nil {
		r.emitted = new(emission)
	}
	return r.emitted.add(o)
}

// An emission is the output of one call.
type emission struct {
	outlets *outlets // nil in a test
	lineage *lineage // nil unless the call is traced

	mu      sync.Mutex
	outputs []Output
	bytes   int
	closed  bool
}

// noEmission is shared by the calls of all routes that have no outputs.
var noEmission = &emission{outlets: new(outlets)}

// follow makes the call's outputs a part of its trace.
func (e *emission) follow(l lineage) {
	if e != noEmission {
		e.lineage = new(l)
	}
}

func (o Output) record() *core.Record {
	return &core.Record{Key: o.Key, Value: o.Value, Headers: o.Headers}
}

func (e *emission) add(o Output) error {
	if e.outlets != nil {
		if err := e.outlets.check(o); err != nil {
			return err
		}
	}
	if e.lineage != nil {
		// An output that has no room for a trace context goes without.
		if stamped := e.lineage.stamp(o); e.outlets.check(stamped) == nil {
			o = stamped
		}
	}
	record := o.record()
	size := record.WireSize()
	record.Detach()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return errors.New("emit after the call has returned: the record is not written")
	}
	if size += batchFraming; e.outlets != nil && e.bytes+size > e.outlets.perCall {
		return Permanent(fmt.Errorf("one call emits more than %d bytes: emit less, or raise MaxRecordBytes", e.outlets.perCall))
	}
	e.outputs, e.bytes = append(e.outputs, Output{o.Topic, record.Key, record.Value, record.Headers}), e.bytes+size
	return nil
}

// close ends the call, and returns its output as writes.
func (e *emission) close(input *Record, order Order, now time.Time) []core.Write {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	writes := make([]core.Write, len(e.outputs))
	inputID, _ := input.Header(retrytopics.ID)
	for i, o := range e.outputs {
		for j, h := range o.Headers {
			if i > 0 && h.Key == retrytopics.ID && len(inputID) > 0 && bytes.Equal(h.Value, inputID) {
				o.Headers[j].Value = fmt.Appendf(nil, "%s/%d", inputID, i)
			}
		}
		writes[i] = core.Write{
			Log: core.Output, Topic: o.Topic, Partition: e.outlets.partition(o, input, order),
			Record: core.Record{Timestamp: now.UnixMilli(), Key: o.Key, Value: o.Value, Headers: o.Headers},
		}
	}
	e.outputs = nil
	return writes
}

// outlets are the topics that a route's handler may write to.
type outlets struct {
	cluster *kafka.Cluster
	topics  map[string]admin.Output
	hasher  kgo.TopicPartitioner // which keeps no state for a record with a key
	perCall int
}

func newOutlets(cluster *kafka.Cluster, maxRecordBytes int) *outlets {
	return &outlets{
		cluster: cluster, topics: map[string]admin.Output{},
		hasher: kgo.StickyKeyPartitioner(nil).ForTopic(""), perCall: maxRecordBytes + batchFraming,
	}
}

func openOutlets(ctx context.Context, cluster *kafka.Cluster, topics []string, maxRecordBytes int) (*outlets, error) {
	o := newOutlets(cluster, maxRecordBytes)
	for _, name := range topics {
		topic, err := admin.CheckOutput(ctx, cluster.Client(), name)
		if err != nil {
			return nil, err
		}
		o.topics[name] = topic
	}
	return o, cluster.Watch(ctx, topics)
}

func (o *outlets) emission() *emission {
	if o == nil {
		return noEmission
	}
	return &emission{outlets: o}
}

func (o *outlets) check(out Output) error {
	size := out.record().WireSize()
	topic, ok := o.topics[out.Topic]
	switch {
	case !ok:
		return fmt.Errorf("emit to topic %q: add it to the route's Outputs", out.Topic)
	case size+batchFraming > topic.MaxMessageBytes:
		return Permanent(fmt.Errorf("emit %d bytes to topic %q: raise its max.message.bytes above %d", size, out.Topic, topic.MaxMessageBytes))
	case topic.NeedsKey && out.Key == nil:
		return Permanent(fmt.Errorf("emit to topic %q, which is compacted: give the record a key", out.Topic))
	}
	return nil
}

func (o *outlets) partition(out Output, input *Record, order Order) int32 {
	n, key := max(o.cluster.Partitions(out.Topic), 1), out.Key
	switch {
	case key != nil:
	case order == OrderPartition:
		return input.Partition % int32(n)
	default:
		key = binary.AppendVarint(nil, input.Offset<<16+int64(input.Partition))
	}
	return int32(o.hasher.Partition(&kgo.Record{Key: key}, n))
}
