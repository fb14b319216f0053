package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/offsets"
)

// settling is how long a dead worker's open checkpoint can keep commits
// unstable: its transaction's time-out, and the broker's sweep.
const settling = 30 * time.Second

// A position is the group's commit for one partition of one topic.
type position struct {
	offsets.Commit
	// Foreign says that an operator or another consumer made the commit, so that
	// it has only Next.
	Foreign bool
}

// groupCommits has a group's commits by topic and partition. A partition that has
// none is absent.
type groupCommits map[string]map[int32]position

// fetchCommits returns the group's stable commits, for all its routes. It waits for a
// checkpoint that is under way.
func (r Route) fetchCommits(ctx context.Context) (groupCommits, error) {
	var fetched kadm.OffsetResponses
	err := persist(ctx, settling, func() (err error) {
		fetched, err = kadm.NewClient(r.Client).FetchOffsets(kadm.RequireStable(ctx), r.Names.Group)
		return cmp.Or(err, fetched.Error())
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("fetch the commits of group %s; check the brokers' address and your rights: %w", r.Names.Group, err)
	}
	commits := groupCommits{}
	for _, o := range fetched.Sorted() {
		if o.At < 0 {
			continue
		}
		c, err := offsets.Parse(o.At, o.Metadata)
		if errors.Is(err, offsets.ErrNewerFormat) {
			return nil, fmt.Errorf("cannot read the commit of %s: %w; use that release", o.Topic, err)
		} else if err != nil {
			c.Next = o.At
		}
		if commits[o.Topic] == nil {
			commits[o.Topic] = map[int32]position{}
		}
		commits[o.Topic][o.Partition] = position{Commit: c, Foreign: err != nil}
	}
	return commits, nil
}

// tiers returns the delays of the route's tiers that commits know of, shortest first.
func (r Route) tiers(commits groupCommits) []time.Duration {
	// Two names that differ in one digit show where the template puts the delay.
	one, two, at := r.Names.Tier(time.Second), r.Names.Tier(2*time.Second), 0
	for one[at] == two[at] {
		at++
	}
	var delays []time.Duration
	for topic := range commits {
		delay, err := time.ParseDuration(strings.TrimSuffix(strings.TrimPrefix(topic, one[:at]), one[at+len("1s"):]))
		if err == nil && r.Names.Tier(delay) == topic {
			delays = append(delays, delay)
		}
	}
	for _, c := range commits[r.Names.Source] {
		delays = append(delays, c.Tiers...)
	}
	slices.Sort(delays)
	return slices.Compact(delays)
}
