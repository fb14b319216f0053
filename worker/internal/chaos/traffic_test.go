//go:build integration && unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

var (
	schedule    = retrytopics.List(200*time.Millisecond, time.Second, 3*time.Second)
	errDeclined = errors.New("card declined")
)

// A plan is the first byte of a record's value: how many of its attempts fail,
// or one of these.
type plan byte

const (
	alwaysFails plan = 4 // the schedule has four attempts
	permanent   plan = 5
	slow        plan = 6 // succeeds, after long enough for a fault to land in the call
)

func (p plan) doomed() bool { return p == alwaysFails || p == permanent }

func (p plan) duration() time.Duration {
	if p == slow {
		return 500 * time.Millisecond
	}
	return time.Millisecond
}

// outcome returns what the handler returns for an attempt.
func (p plan) outcome(attempt int) error {
	switch {
	case p == permanent:
		return worker.Permanent(errDeclined)
	case p != slow && attempt <= int(p):
		return errDeclined
	}
	return nil
}

// outcomeOf returns what the handler returns for an attempt of any replay, or with
// zero of the record itself. One in four letters dies again, and one needs a retry.
func (p plan) outcomeOf(offset int64, replays, attempt int) error {
	switch {
	case replays == 0:
		return p.outcome(attempt)
	case replays == 1 && offset%4 == 0:
		return permanent.outcome(attempt)
	case offset%4 == 1:
		return plan(1).outcome(attempt)
	}
	return nil
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

// newRecord returns a record of 100 bytes. One in a hundred fails, and one in
// ten is of a few busy keys, which have long runs in the hold topic.
func newRecord(random *rand.Rand, serial int64) *kgo.Record {
	var p plan
	switch n := random.IntN(1000); {
	case n < 10:
		p = 1 + plan(random.IntN(int(permanent)))
	case n < 13:
		p = slow
	}
	keys := 5000
	if random.IntN(10) == 0 {
		keys = 20
	}
	return &kgo.Record{
		Key:   []byte("key-" + strconv.Itoa(random.IntN(keys))),
		Value: fmt.Appendf([]byte{byte(p)}, "%099d", serial),
	}
}

// produce writes records at the set rate until calm is closed.
func (g *group) produce(ctx context.Context, random *rand.Rand, newRecord func(*rand.Rand, int64) *kgo.Record, calm <-chan struct{}) error {
	const burstsPerSecond = 20
	bursts := time.NewTicker(time.Second / burstsPerSecond)
	defer bursts.Stop()
	var failure atomic.Pointer[error]
	for failure.Load() == nil {
		select {
		case <-bursts.C:
			for range *rate / burstsPerSecond {
				g.producer.Produce(ctx, newRecord(random, g.produced.Add(1)), func(_ *kgo.Record, err error) {
					if err != nil {
						failure.Store(&err)
					}
				})
			}
		case <-calm:
			if err := g.producer.Flush(ctx); err != nil || failure.Load() == nil {
				return err
			}
		}
	}
	return fmt.Errorf("produce: %w", *failure.Load())
}
