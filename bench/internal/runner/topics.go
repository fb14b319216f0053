package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/bench/internal/load"
)

// A dataSet is a set and the topic that holds it, if it is a backlog.
type dataSet struct {
	*load.Set
	topic   string
	backlog []int64
}

// prepare makes shape the current data set, and produces it unless it is live
// or is there already.
func (r *Runner) prepare(ctx context.Context, shape load.Shape, live bool) error {
	if r.data.Set != nil && r.data.Shape == shape && live == (r.data.topic == "") {
		return nil
	}
	if err := r.sweep(ctx, r.id+"-data"); err != nil {
		return err
	}
	r.data = dataSet{}
	data := dataSet{Set: load.Generate(shape)}
	if !live {
		data.topic, data.backlog = r.id+"-data-"+shape.String(), data.Backlog()
		if r.Keep {
			data.topic = "bench-kept-" + shape.String()
		}
		if err := r.fill(ctx, data); err != nil {
			return err
		}
	}
	r.data = data
	return nil
}

func (r *Runner) fill(ctx context.Context, data dataSet) error {
	err := r.createTopic(ctx, data.topic, data.Partitions)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return r.checkFilled(ctx, data)
	} else if err != nil {
		return err
	}
	fmt.Fprintf(r.Progress, "producing %v\n", data.Shape)
	if err := data.Produce(ctx, r.Brokers, data.topic); err != nil {
		return errors.Join(err, r.sweep(ctx, data.topic))
	}
	return nil
}

func (r *Runner) checkFilled(ctx context.Context, data dataSet) error {
	ends, err := r.admin.ListEndOffsets(ctx, data.topic)
	if err != nil {
		return fmt.Errorf("list the offsets of %s: %w", data.topic, err)
	}
	for p, want := range data.backlog {
		if end, _ := ends.Lookup(data.topic, int32(p)); end.Offset != want {
			return fmt.Errorf("partition %d of %s has %d records, not %d: delete the topic", p, data.topic, end.Offset, want)
		}
	}
	return nil
}

// createTopic returns once every partition answers. A broker applies changes in
// order, so by then it has also dealt with the topics that were deleted before.
func (r *Runner) createTopic(ctx context.Context, topic string, partitions int) error {
	if _, err := r.admin.CreateTopic(ctx, int32(partitions), -1, nil, topic); err != nil {
		return fmt.Errorf("create %s: %w", topic, err)
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		ends, err := r.admin.ListEndOffsets(ctx, topic)
		if err = errors.Join(err, ends.Error()); err == nil && len(ends[topic]) == partitions {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("the partitions of %s did not come up", topic), err)
		}
	}
}

// sweep deletes the topics and groups that have part in their names, even after
// ctx has ended.
func (r *Runner) sweep(ctx context.Context, part string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	topics, err := r.admin.ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("list the topics: %w", err)
	}
	if names := having(part, topics.Names()); len(names) > 0 {
		if _, err := r.admin.DeleteTopics(ctx, names...); err != nil {
			return fmt.Errorf("delete topics: %w", err)
		}
	}
	_, err = r.deleteGroups(ctx, part)
	return err
}

// deleteGroups returns each group's own error apart: the group of a child that
// was killed stays until its session ends.
func (r *Runner) deleteGroups(ctx context.Context, part string) (kadm.DeleteGroupResponses, error) {
	groups, err := r.admin.ListGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the groups: %w", err)
	}
	deleted, err := r.admin.DeleteGroups(ctx, having(part, groups.Groups())...)
	if err != nil {
		return nil, fmt.Errorf("delete groups: %w", err)
	}
	return deleted, nil
}

func having(part string, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, part) })
}
