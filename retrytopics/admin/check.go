package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/retrytopics"
)

// propagation is how long a new topic may take to reach every broker.
const propagation = 20 * time.Second

var errHiddenConfigs = errors.New("no right to see the settings")

// check refuses a side topic that could lose or mix up pending work. It
// returns the topic's max.message.bytes.
func (p *preparer) check(ctx context.Context, name string) (int, error) {
	t, err := p.awaitSide(ctx, name)
	if err != nil {
		return 0, err
	}
	if lacks := required(lacking(p.WorkerRights(), kmsg.ACLResourceTypeTopic, name, authorized(t.AuthorizedOperations))); lacks != "" {
		return 0, fmt.Errorf("no right to use topic %q: grant %s on it", name, lacks)
	}
	configs, err := p.configs(ctx, name)
	if err != nil {
		return 0, err
	}
	if faults := p.checkSettings(name, configs); len(faults) > 0 {
		return 0, faults[0]
	}
	if err := p.checkContents(ctx, name); err != nil {
		return 0, err
	}
	return messageLimit(name, configs)
}

// awaitSide describes a side topic that may just have been created or grown.
func (p *preparer) awaitSide(ctx context.Context, name string) (kmsg.MetadataResponseTopic, error) {
	t, err := p.await(ctx, name, len(p.source.Partitions), propagation)
	if err != nil {
		err = fmt.Errorf("topic %q did not appear with %d partitions; check for a topic whose name differs only in '.' and '_': %w",
			name, len(p.source.Partitions), err)
	}
	return t, err
}

// checkSettings returns each way in which a side topic's settings could lose work.
func (p *preparer) checkSettings(name string, configs map[string]string) (faults []error) {
	if compacted(configs) {
		faults = append(faults, fmt.Errorf("topic %q is compacted, which would drop records: set cleanup.policy=delete on it", name))
	}
	if name == p.Names.DLQ() { // it holds no work that is yet to run
		return faults
	}
	for _, key := range []string{"retention.ms", "retention.bytes"} {
		if v, ok := configs[key]; ok && !strings.HasPrefix(v, "-") {
			faults = append(faults, fmt.Errorf("topic %q has %s=%s, which would expire pending records: set it to -1", name, key, v))
		}
	}
	if configs["message.timestamp.type"] == "LogAppendTime" {
		faults = append(faults, fmt.Errorf("topic %q would time its records' waits by the broker's clock: set message.timestamp.type=CreateTime on it", name))
	}
	return faults
}

func compacted(configs map[string]string) bool {
	return strings.Contains(configs["cleanup.policy"], "compact")
}

func messageLimit(name string, configs map[string]string) (int, error) {
	limit, err := strconv.Atoi(configs["max.message.bytes"])
	if err != nil {
		return 0, fmt.Errorf("topic %q does not report its max.message.bytes: set it: %w", name, err)
	}
	return limit, nil
}

func (p *preparer) configs(ctx context.Context, name string) (map[string]string, error) {
	values := map[string]string{}
	err := persist(ctx, propagation, func() error {
		described, err := p.adm.DescribeTopicConfigs(ctx, name)
		for _, topic := range described {
			err = topic.Err
			for _, c := range topic.Configs {
				values[c.Key] = c.MaybeValue()
			}
		}
		return err
	})
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, fmt.Errorf("%w of topic %q: grant DescribeConfigs on it", errHiddenConfigs, name)
	}
	if err != nil {
		return nil, fmt.Errorf("read the settings of topic %q: %w", name, err)
	}
	return values, nil
}

// checkNameClash refuses a route whose side topics another one has: group
// "a.b" on topic "c" and group "a" on topic "b.c" get the same names.
func (p *preparer) checkNameClash(ctx context.Context) error {
	for _, side := range []func(retrytopics.Names) string{retrytopics.Names.Hold, retrytopics.Names.Control} {
		name := side(p.Names)
		if !slices.Contains(p.Topics(), name) {
			continue
		}
		for _, other := range namesakes(p.Names, side) {
			// Most such groups do not exist, or are not ours to see.
			if commits, err := p.adm.FetchOffsets(ctx, other); err == nil && len(commits[name]) > 0 {
				return fmt.Errorf("topic %q belongs to group %q: choose another group name", name, other)
			}
		}
	}
	return nil
}

// namesakes returns the other groups that the template gives the same side topic for some source.
func namesakes(names retrytopics.Names, side func(retrytopics.Names) string) []string {
	const groupMark, sourceMark = "\x00", "\x01"
	shape := side(retrytopics.Names{Group: groupMark, Source: sourceMark, Template: names.Template})
	g, s := strings.Index(shape, groupMark), strings.Index(shape, sourceMark)
	between := shape[min(g, s)+1 : max(g, s)]
	first, second := names.Group, names.Source
	if s < g {
		first, second = second, first
	}
	var groups []string
	both := first + between + second
	for i := 1; i+len(between) < len(both); i++ {
		switch {
		case i == len(first) || !strings.HasPrefix(both[i:], between):
		case g < s:
			groups = append(groups, both[:i])
		default:
			groups = append(groups, both[i+len(between):])
		}
	}
	return groups
}

// checkContents refuses a topic that the group has never used if its first
// record is someone else's, since keyrail would purge it.
func (p *preparer) checkContents(ctx context.Context, name string) error {
	if len(p.commits[name]) > 0 || name == p.Names.DLQ() {
		return nil
	}
	first, err := p.firstRecord(ctx, name)
	if err != nil {
		return fmt.Errorf("look into topic %q: %w", name, err)
	}
	if first == nil || first.Attrs.IsControl() {
		return nil
	}
	if _, b, err := retrytopics.Split(appendHeaders(nil, first)); errors.Is(err, retrytopics.ErrNewerFormat) ||
		err == nil && (b.Origin.Topic == "" || b.Origin.Topic == p.Names.Source) {
		return nil
	}
	return fmt.Errorf("topic %q has records that this route did not write (partition %d, offset %d): choose another group name, or delete the topic",
		name, first.Partition, first.Offset)
}

// firstRecord returns the first record of some partition, or nil.
func (p *preparer) firstRecord(ctx context.Context, name string) (*kgo.Record, error) {
	var starts, ends kadm.ListedOffsets
	err := persist(ctx, propagation, func() (err error) {
		if starts, err = p.adm.ListStartOffsets(ctx, name); err != nil {
			return err
		}
		if ends, err = p.adm.ListEndOffsets(ctx, name); err != nil {
			return err
		}
		return errors.Join(starts.Error(), ends.Error())
	})
	if err != nil {
		return nil, err
	}
	filled := map[int32]kgo.Offset{}
	for partition, start := range starts[name] {
		if start.Offset < ends[name][partition].Offset {
			filled[partition] = kgo.NewOffset().AtStart()
		}
	}
	if len(filled) == 0 {
		return nil, nil
	}
	reader, err := kgo.NewClient(append(p.cl.Opts(), kgo.KeepControlRecords(), kgo.FetchMaxBytes(1),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{name: filled}))...)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	poll, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if records := reader.PollRecords(poll, 1).Records(); len(records) > 0 {
		return records[0], nil
	}
	return nil, ctx.Err() // another worker has purged them meanwhile
}
