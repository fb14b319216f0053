package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	errNotOwner       = errors.New("a partition was given up during its checkpoint")
	errNotJoined      = errors.New("the worker is not a member of the group")
	errUnknownOutcome = errors.New("the outcome of a checkpoint is unknown")
)

// rebalancePatience is how long a commit waits for the worker to catch up with
// the group's generation.
const rebalancePatience = 2 * time.Second

// commitCodes is the broker's answer to a commit, for each topic-partition.
type commitCodes map[topicPartition]int16

// commitAsOwner sends a commit of shares under the group's current generation.
//
// The coordinator checks membership, not ownership. So the generation is read
// first and ownership confirmed after: a partition can reach another worker only
// in a later generation, which fences this commit however late it arrives.
func (g *Group) commitAsOwner(ctx context.Context, shares []*share, send func(member) (commitCodes, error)) error {
	deadline := time.Now().Add(rebalancePatience)
	for tries := 0; ; tries++ {
		m, joined := g.member()
		if !allLive(shares) {
			return errNotOwner
		}
		err := errNotJoined
		if joined {
			var codes commitCodes
			if codes, err = send(m); err == nil {
				err = blame(shares, codes)
			}
		}
		passing := isAny(err, kerr.IllegalGeneration, kerr.StaleMemberEpoch, kerr.RebalanceInProgress, kerr.ConcurrentTransactions)
		if !passing || time.Now().After(deadline) || !Sleep(ctx, Backoff(tries)) {
			return err
		}
	}
}

func allLive(shares []*share) bool {
	return !slices.ContainsFunc(shares, func(s *share) bool { return !s.Owner.Live() })
}

// blame returns the first error in a commit's answer, and marks each share that
// was refused for a reason of its own.
func blame(shares []*share, codes commitCodes) (first error) {
	for _, s := range shares {
		for _, c := range s.Commits {
			topic := s.topic(c.Log)
			code, answered := codes[topicPartition{topic: topic, partition: s.Partition}]
			if !answered {
				code = kerr.UnknownServerError.Code
			}
			if code == 0 {
				continue
			}
			err := fmt.Errorf("commit %s/%d: %w", topic, s.Partition, kerr.ErrorForCode(code))
			if explainRefusal(err) != nil {
				s.err = err
			}
			if first == nil {
				first = err
			}
		}
	}
	return first
}

// explainRefusal adds the cure to an error that trying again will not cure. It
// returns nil for any other.
func explainRefusal(err error) error {
	var cure string
	switch {
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		cure = "raise the topic's max.message.bytes"
	case isAny(err, kerr.TopicAuthorizationFailed):
		cure = "grant Read and Write on the topic"
	case isAny(err, kerr.GroupAuthorizationFailed):
		cure = "grant Read on the group"
	case isAny(err, kerr.TransactionalIDAuthorizationFailed):
		cure = "grant Write on the transactional ids that start with the group's name"
	case isAny(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID):
		cure = "create the topic, or restart the worker to have it created"
	case isAny(err, kerr.OffsetMetadataTooLarge):
		cure = "raise the broker's offset.metadata.max.bytes to 4096"
	case isAny(err, kerr.InvalidTimestamp):
		cure = "set this host's clock right, or widen the topic's message.timestamp.before.max.ms and message.timestamp.after.max.ms"
	case isAny(err, kerr.InvalidRecord, kerr.InvalidTopicException, kerr.PolicyViolation, kerr.UnsupportedForMessageFormat, kerr.UnsupportedCompressionType):
		cure = "remove the compaction or validation that the topic has"
	default:
		return nil
	}
	return fmt.Errorf("the broker refuses the partition's checkpoint; %s, and it goes on by itself: %w", cure, err)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// commitTopics groups the shares' commits by topic.
func commitTopics(shares []*share) (topics []kmsg.OffsetCommitRequestTopic) {
	index := map[string]int{}
	for _, s := range shares {
		for _, c := range s.Commits {
			name := s.topic(c.Log)
			i, ok := index[name]
			if !ok {
				i, topics = len(topics), append(topics, kmsg.OffsetCommitRequestTopic{Topic: name})
				index[name] = i
			}
			p := kmsg.NewOffsetCommitRequestTopicPartition()
			p.Partition, p.Offset, p.Metadata = s.Partition, c.Offset, &c.Metadata
			topics[i].Partitions = append(topics[i].Partitions, p)
		}
	}
	return topics
}

// commitPlain commits shares that have only a source offset. Each stands by
// itself, so it does no harm if some land and others don't.
func (g *Group) commitPlain(ctx context.Context, shares []*share) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	return g.commitAsOwner(ctx, shares, func(m member) (commitCodes, error) {
		req := kmsg.NewPtrOffsetCommitRequest()
		req.Group, req.MemberID, req.Generation, req.Topics = g.cluster.opts.Group, m.id, m.generation, commitTopics(shares)
		resp, err := req.RequestWith(ctx, g.cluster.client)
		if err != nil {
			return nil, err
		}
		codes := commitCodes{}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				codes[topicPartition{topic: t.Topic, partition: p.Partition}] = p.ErrorCode
			}
		}
		return codes, nil
	})
}
