package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// transactionTimeout bounds how long a dead worker's open checkpoint holds up
	// the next owner of its partitions.
	transactionTimeout = 10 * time.Second
	// endPatience is how long to ask for a commit's outcome before the state that
	// depends on it is dropped.
	endPatience = time.Minute
	// startPatience allows for a new cluster's transaction log to be created.
	startPatience = 30 * time.Second
)

// A producer runs checkpoints as transactions. It is not safe for concurrent use.
//
// It keeps to the protocol from before KIP-890, the only one in which a
// transaction that has offsets but no records can be ended from outside
// franz-go. There a stray request can land in the next transaction, so after
// any request that went unanswered the producer starts a new epoch.
type producer struct {
	cluster       *Cluster
	id            string
	maxBatchBytes func(topic string) int32

	client *kgo.Client
	unsure atomic.Bool
}

func (p *producer) init(c *Cluster, maxBatchBytes func(string) int32) {
	p.cluster, p.maxBatchBytes = c, maxBatchBytes
	p.id = c.names().TransactionalPrefix() + rand.Text()
}

// OnBrokerE2E notes a request that may still be on its way.
func (p *producer) OnBrokerE2E(_ kgo.BrokerMetadata, _ int16, e2e kgo.BrokerE2E) {
	if e2e.Err() != nil {
		p.unsure.Store(true)
	}
}

// start shows at once whether the worker may use transactions.
func (p *producer) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for tries := 0; ; tries++ {
		err := p.open(ctx)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
			return fmt.Errorf("no right to use transactions: grant Write on the transactional ids with the prefix %q, or retry in place with no side topics",
				p.cluster.names().TransactionalPrefix())
		case !kerr.IsRetriable(err) || !Sleep(ctx, Backoff(tries)):
			return fmt.Errorf("cannot start transactions; check that the cluster has enough brokers for its transaction.state.log.replication.factor: %w", err)
		}
	}
}

// open starts a new epoch, which ends any transaction of the last one and
// fences its requests.
func (p *producer) open(ctx context.Context) (err error) {
	p.close()
	p.unsure.Store(false)
	p.client, err = p.cluster.newClient(
		kgo.TransactionalID(p.id), kgo.TransactionTimeout(transactionTimeout), kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
		capVersions(map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.TxnOffsetCommit: 4, kmsg.EndTxn: 4}),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(), kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.ProducerBatchMaxBytesFn(p.maxBatchBytes), kgo.BrokerMaxWriteBytes(1<<30), kgo.WithHooks(p),
	)
	if err == nil {
		_, _, err = p.client.ProducerID(ctx)
	}
	if err != nil {
		p.close()
	}
	return err
}

func (p *producer) close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// transact makes shares durable. Unless its error wraps errUnknownOutcome,
// none of a failed transaction ever takes effect.
func (p *producer) transact(ctx context.Context, g *Group, shares []*share) error {
	err := p.stage(ctx, g, shares)
	if err == nil {
		if err = p.end(ctx, shares); err != nil {
			err = fmt.Errorf("%w: %w", errUnknownOutcome, err)
		}
	}
	if err != nil {
		// Abort now, not at the next checkpoint: other workers may be waiting.
		ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
		defer cancel()
		_ = p.open(ctx) // if it fails, the next checkpoint tries again and reports why
	}
	return err
}

// stage sends the writes and the offsets of a transaction.
func (p *producer) stage(ctx context.Context, g *Group, shares []*share) error {
	ctx, cancel := whileLive(ctx, shares, transactionTimeout*4/5)
	defer cancel()
	if p.client == nil || p.unsure.Load() {
		if err := p.open(ctx); err != nil {
			return fmt.Errorf("start transactions: %w", err)
		}
	}
	id, epoch, err := p.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	if err := p.write(ctx, shares); err != nil {
		return err
	}
	err = persist(ctx, func() (int16, error) {
		req := kmsg.NewPtrAddOffsetsToTxnRequest()
		req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = p.id, id, epoch, p.cluster.opts.Group
		resp, err := req.RequestWith(ctx, p.client)
		if err != nil {
			return 0, err
		}
		return resp.ErrorCode, nil
	})
	if err != nil {
		return fmt.Errorf("add offsets to the transaction: %w", err)
	}
	err = g.commitAsOwner(ctx, shares, func(m member) (commitCodes, error) {
		req := kmsg.NewPtrTxnOffsetCommitRequest()
		req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.id, id, epoch
		req.Group, req.MemberID, req.Generation = p.cluster.opts.Group, m.id, m.generation
		return p.sendOffsets(ctx, req, shares)
	})
	// A partition can come back to this worker within one generation. If its
	// state outlived the staging, the recovery that follows waits for the outcome.
	if err == nil && !allLive(shares) {
		return errNotOwner
	}
	return err
}

func (p *producer) sendOffsets(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, shares []*share) (commitCodes, error) {
	for _, t := range commitTopics(shares) {
		topic := kmsg.TxnOffsetCommitRequestTopic{Topic: t.Topic}
		for _, from := range t.Partitions {
			to := kmsg.NewTxnOffsetCommitRequestTopicPartition()
			to.Partition, to.Offset, to.Metadata = from.Partition, from.Offset, from.Metadata
			topic.Partitions = append(topic.Partitions, to)
		}
		req.Topics = append(req.Topics, topic)
	}
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return nil, fmt.Errorf("send offsets: %w", err)
	}
	codes := commitCodes{}
	for _, t := range resp.Topics {
		for _, part := range t.Partitions {
			codes[topicPartition{topic: t.Topic, partition: part.Partition}] = part.ErrorCode
		}
	}
	return codes, nil
}

// end commits the staged transaction. The request can be repeated safely until
// the coordinator answers it.
func (p *producer) end(ctx context.Context, shares []*share) error {
	ctx, cancel := context.WithTimeout(ctx, endPatience)
	defer cancel()
	if hasWrites(shares) {
		return p.client.EndTransaction(ctx, kgo.TryCommit)
	}
	// franz-go ends only the transactions in which it has produced.
	id, epoch, err := p.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	return persist(ctx, func() (int16, error) {
		req := kmsg.NewPtrEndTxnRequest()
		req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = p.id, id, epoch, true
		resp, err := req.RequestWith(ctx, p.client)
		if err != nil {
			return 0, err
		}
		return resp.ErrorCode, nil
	})
}

// persist repeats a request to the transaction coordinator until it gets a
// final answer or ctx ends.
func persist(ctx context.Context, send func() (code int16, err error)) error {
	for tries := 0; ; tries++ {
		code, err := send()
		if err == nil {
			if err = kerr.ErrorForCode(code); !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
				return err
			}
		} else if code, fromBroker := errors.AsType[*kerr.Error](err); fromBroker && !code.Retriable {
			return err
		}
		if !Sleep(ctx, Backoff(tries)) {
			return err
		}
	}
}
