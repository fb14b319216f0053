package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Membership is a group as its coordinator describes it.
type Membership struct {
	// State is Kafka's word, such as Stable, PreparingRebalance or Empty.
	State string
	// Assignor shares out the partitions, on the broker if ServerSide (KIP-848).
	Assignor   string
	ServerSide bool
	Members    []Member
}

// A Member is a member of the group, whichever topics it reads.
type Member struct {
	ID, Host string
	// Partitions are those that it has of the route's topic. A classic group does
	// not tell them while it rebalances.
	Partitions []int32
}

func (r Route) membership(ctx context.Context) (Membership, error) {
	m, err := r.serverSideMembership(ctx)
	if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnsupportedVersion) {
		m, err = r.classicMembership(ctx)
	}
	switch {
	case errors.Is(err, kerr.GroupIDNotFound):
		return Membership{State: "Empty"}, nil
	case err != nil:
		return m, fmt.Errorf("describe group %s; check the brokers' address and your rights: %w", r.Names.Group, err)
	}
	slices.SortFunc(m.Members, func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	for _, member := range m.Members {
		slices.Sort(member.Partitions)
	}
	return m, nil
}

func (r Route) classicMembership(ctx context.Context) (Membership, error) {
	groups, err := kadm.NewClient(r.Client).DescribeGroups(ctx, r.Names.Group)
	if err != nil {
		return Membership{}, err
	}
	g := groups[r.Names.Group]
	if g.State == "Dead" { // which is how brokers before Kafka 4 say it
		return Membership{}, kerr.GroupIDNotFound
	}
	m := Membership{State: g.State, Assignor: g.Protocol}
	for _, described := range g.Members {
		member := Member{ID: described.MemberID, Host: described.ClientHost}
		if assigned, ok := described.Assigned.AsConsumer(); ok {
			for _, t := range assigned.Topics {
				if t.Topic == r.Names.Source {
					member.Partitions = t.Partitions
				}
			}
		}
		m.Members = append(m.Members, member)
	}
	return m, g.Err
}

func (r Route) serverSideMembership(ctx context.Context) (Membership, error) {
	// The client's error for a request that a broker lacks cannot be told from others.
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, r.Client)
	if err != nil {
		return Membership{}, err
	}
	if !slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == kmsg.ConsumerGroupDescribe.Int16() }) {
		return Membership{}, kerr.UnsupportedVersion
	}
	// Assignments are matched by topic id, since kfake leaves their names out.
	topics, err := kadm.NewClient(r.Client).ListTopics(ctx, r.Names.Source)
	if err != nil {
		return Membership{}, err
	}
	resp, err := (&kmsg.ConsumerGroupDescribeRequest{Groups: []string{r.Names.Group}}).RequestWith(ctx, r.Client)
	if err != nil {
		return Membership{}, err
	}
	if len(resp.Groups) != 1 {
		return Membership{}, fmt.Errorf("the broker described %d groups", len(resp.Groups))
	}
	g := resp.Groups[0]
	m := Membership{State: g.State, Assignor: g.AssignorName, ServerSide: true}
	for _, described := range g.Members {
		member := Member{ID: described.MemberID, Host: described.ClientHost}
		for _, t := range described.Assignment.TopicPartitions {
			if t.TopicID == topics[r.Names.Source].ID {
				member.Partitions = t.Partitions
			}
		}
		m.Members = append(m.Members, member)
	}
	return m, kerr.ErrorForCode(g.ErrorCode)
}
