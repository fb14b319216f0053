//go:build integration && linux

// Package memory measures the peak resident memory of a worker process with
// default limits, on a real Kafka. "make memory" runs it.
package memory

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// keyCap is the default of Config.MaxWaitingKeys.
const keyCap = 100_000

// record returns a record whose value has size bytes, noise of them random.
func record(key string, plan byte, size, noise int) *kgo.Record {
	value := make([]byte, size)
	rand.Read(value[size-noise:])
	value[0] = plan
	return &kgo.Record{Key: []byte(key), Value: value}
}

func keyNumber(n int) string { return "key-" + strconv.Itoa(n) }

func TestBacklogBehindOneWaitingKey(t *testing.T) {
	const queued, others = 1_000_000, 100_000
	for _, test := range []struct {
		name                     string
		size, noise, concurrency int
	}{
		{"1 GB", 1000, 1000, 0},
		{"1 GB with a pool", 1000, 1000, 256},
		{"10 GB", 10_000, 1000, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBacklog(t, spec{Retry: time.Second, Concurrency: test.concurrency}, 1, func(yield func(*kgo.Record) bool) {
				more := yield(record("waiting", stuck, 1, 0))
				for i := 0; more && i < queued; i++ {
					more = yield(record("waiting", follows, test.size, test.noise)) &&
						(i%(queued/others) != 0 || yield(record(keyNumber(i), succeeds, 100, 0)))
				}
			})
			w := b.start()
			w.await("the other keys to pass the waiting one", func(s status) bool { return s.Succeeded == others && s.sum(heldRecords) == queued })
			w.stop("holding")

			b.Healed = true
			w = b.start()
			if s := w.await("the key to drain", func(s status) bool { return s.Succeeded == queued+1 }); s.OutOfOrder > 0 {
				t.Errorf("%d records came out of order", s.OutOfOrder)
			}
			w.stop("recovering and draining")
		})
	}
}

func TestKeysFailing(t *testing.T) {
	for _, test := range []struct {
		name                       string
		keys, through, concurrency int
	}{
		{"a million", 1_000_000, 1_000_000, 0},
		{"a million with a pool", 1_000_000, 1_000_000, 256},
		{"the first of ten million", 10_000_000, 1_000_000, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			// A success now and then shows that there is no outage.
			const healthyEvery = 10
			b := newBacklog(t, spec{Retry: 3 * time.Second, Concurrency: test.concurrency}, 4, func(yield func(*kgo.Record) bool) {
				for i := range test.keys {
					if !yield(record(keyNumber(i), failsOnce, 100, 20)) || i%healthyEvery == 0 && !yield(record(keyNumber(-1-i), succeeds, 100, 20)) {
						return
					}
				}
			})
			w, most := b.start(), 0
			w.await("the keys to be retried", func(s status) bool {
				most = max(most, s.sum(waitingKeys))
				return int(s.Succeeded) >= test.through+test.through/healthyEvery
			})
			w.stop(fmt.Sprintf("with up to %d keys waiting", most))
			if most > keyCap*11/10 {
				t.Errorf("the cap of %d waiting keys did not hold", keyCap)
			}
		})
	}
}

func TestKeysThatNeverSucceed(t *testing.T) {
	// Each key has a record behind the one that fails, so it holds as well.
	b := newBacklog(t, spec{Retry: 5 * time.Second}, 4, func(yield func(*kgo.Record) bool) {
		for i := range 1_000_000 {
			if !yield(record(keyNumber(i), stuck, 100, 20)) || !yield(record(keyNumber(i), succeeds, 100, 20)) ||
				i%10 == 0 && !yield(record(keyNumber(-1-i), succeeds, 100, 20)) {
				return
			}
		}
	})
	w := b.start()
	w.await("the cap on waiting keys, and three rounds of retries", func(s status) bool { return s.sum(waitingKeys) >= keyCap && s.Retried >= 4*keyCap })
	w.stop("at the cap")
}

func TestCompressibleRecordsOnManyPartitionsWithASlowHandler(t *testing.T) {
	const partitions, size, records = 64, 150_000, 20_000
	for _, test := range []struct {
		name        string
		batchBytes  int32 // before compression
		concurrency int
	}{
		{"1 MB batches", 1_000_000, 0},
		{"1 MB batches with a pool", 1_000_000, 256},
		{"8 MB batches", 8_000_000, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBacklog(t, spec{Retry: time.Second, CallTime: 200 * time.Millisecond, Concurrency: test.concurrency}, partitions, func(yield func(*kgo.Record) bool) {
				for i := range records {
					r := record(keyNumber(i), succeeds, size, 16)
					if r.Partition = int32(i * partitions / records); !yield(r) {
						return
					}
				}
			}, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(test.batchBytes),
				kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(time.Second), kgo.MaxBufferedBytes(256<<20))
			w := b.start()
			w.await("a quarter of the records", func(s status) bool { return s.Succeeded >= records/4 })
			w.stop("working")
		})
	}
}

func TestRecoveryOfAMillionParkedRecords(t *testing.T) {
	const keys, parked = 50_000, 1_000_000
	b := newBacklog(t, spec{Retry: time.Hour}, 1, func(yield func(*kgo.Record) bool) {
		for i := range keys {
			if !yield(record(keyNumber(i), stuck, 100, 20)) || !yield(record("healthy", succeeds, 100, 20)) {
				return
			}
		}
		for i := range parked {
			if !yield(record(keyNumber(i%keys), succeeds, 100, 20)) {
				return
			}
		}
	})
	allParked := func(s status) bool { return s.sum(heldRecords) == parked && s.sum(waitingKeys) == keys }
	w := b.start()
	w.await("the records to be parked", allParked)
	w.stop("parking")

	recovered := func(s status) bool { return allParked(s) && !s.Routes[0].Partitions[0].Recovering }
	w = b.start()
	w.await("the recovery", recovered)
	t.Logf("from the start of the process until it had recovered: %v", time.Since(w.began).Round(10*time.Millisecond))
	w.stop("recovering")

	// Progress is logged each second, so this recovery is held up for longer.
	w = b.start()
	w.await("the recovery to begin", func(s status) bool { return s.sum(waitingKeys) > 0 })
	must(t, "freeze the worker", w.cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(2 * time.Second)
	must(t, "thaw the worker", w.cmd.Process.Signal(syscall.SIGCONT))
	w.await("the log to report progress and then the end", func(s status) bool {
		_, after, _ := strings.Cut(w.log(), "offsets_left=")
		return recovered(s) && strings.Contains(after, fmt.Sprint("held_records=", parked))
	})
	w.stop("recovering again")
}

func TestPendingTimers(t *testing.T) {
	for _, timers := range []int{1000, 1_000_000} {
		t.Run(fmt.Sprint(timers), func(t *testing.T) {
			b := newBacklog(t, spec{Retry: time.Second, Scheduled: true}, 12, func(yield func(*kgo.Record) bool) {
				for i := range timers {
					// From four minutes to more than a day, which fills several timer topics.
					r, due := record(keyNumber(i), succeeds, 100, 20), time.Now().Add(4*time.Minute<<(i%10))
					r.Headers = append(r.Headers, kgo.RecordHeader{Key: retrytopics.DeliverAt, Value: fmt.Append(nil, due.UnixMilli())})
					if !yield(r) {
						return
					}
				}
			})
			w := b.start()
			w.await("the records to be scheduled", func(s status) bool { return s.Scheduled == int64(timers) })
			w.stop("scheduling")

			w = b.start()
			w.await("the recovery", func(s status) bool {
				partitions := s.Routes[0].Partitions
				return len(partitions) == 12 && !slices.ContainsFunc(partitions, func(p worker.PartitionStats) bool { return p.Recovering })
			})
			t.Logf("from the start of the process until it had recovered: %v", time.Since(w.began).Round(10*time.Millisecond))
			if s := w.await("a checkpoint", func(s status) bool { return s.Checkpoints > 0 }); s.Succeeded+s.Scheduled > 0 {
				t.Errorf("records ran early or were scheduled again: %+v", s.Counts)
			}
			w.stop("waiting")
		})
	}
}
