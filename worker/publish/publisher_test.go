package publish_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/publish"
)

func TestConcurrentSendersKeepOrderAndGetUniqueIDs(t *testing.T) {
	t.Parallel()
	const senders, each = 20, 200
	c := newCluster(t, 4, "orders")
	p := c.publisher(publish.Config{MaxBufferedBytes: 64 << 10})
	var all sync.WaitGroup
	for s := range senders {
		all.Go(func() {
			var batch []publish.Record
			for n := range each {
				r := publish.Record{Topic: "orders", Key: fmt.Append(nil, s), Value: fmt.Append(nil, n)}
				var err error
				if s%2 == 0 {
					err = p.SendAsync(t.Context(), r, nil)
				} else if batch = append(batch, r); len(batch) == 50 {
					err, batch = p.Send(t.Context(), batch...), nil
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	must(t, p.Close())

	ids, next := map[string]bool{}, map[string]int{}
	for _, r := range c.read("orders", senders*each) {
		if string(r.Value) != strconv.Itoa(next[string(r.Key)]) {
			t.Fatalf("key %s has %s where %d belongs", r.Key, r.Value, next[string(r.Key)])
		}
		next[string(r.Key)]++
		ids[headers(r, retrytopics.ID)[0]] = true
	}
	if len(ids) != senders*each {
		t.Errorf("%d different ids for %d records", len(ids), senders*each)
	}
	expectError(t, p.Send(t.Context(), record("orders", "late")), publish.ErrClosed, "")
}

func TestPriorityChoosesTheTopic(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, "sms", "sms.p7")
	urgent := record("sms", "code")
	urgent.Priority = 7
	must(t, c.publisher(publish.Config{}).Send(t.Context(), urgent, record("sms", "advert")))
	c.expectValues("sms.p7", "code")
	c.expectValues("sms", "advert")
}

func TestWritesAreIdempotentAndAckedByAll(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, "orders")
	// The broker writes the batch and then reports a timeout.
	lost := c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, When: func(req kmsg.Request) bool {
		return req.(*kmsg.ProduceRequest).Acks == -1
	}})
	must(t, c.publisher(publish.Config{}).Send(t.Context(), record("orders", "once")))
	if lost.Hits() != 1 {
		t.Error("no request asked for acks from all replicas")
	}
	c.expectValues("orders", "once")
}

func TestAnInvalidRecordKeepsItsWholeBatchBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, "orders")
	p := c.publisher(publish.Config{})
	for text, bad := range map[string]publish.Record{
		"Topic is empty":       {},
		"not a legal topic":    {Topic: "my orders"},
		"Priority is 10":       {Topic: "orders", Priority: 10},
		"both set":             {Topic: "orders", Delay: 1, DeliverAt: time.Now()},
		"check the unit":       {Topic: "orders", DeliverAt: time.Unix(time.Now().UnixMilli(), 0)},
		"the limit is 1000000": {Topic: "orders", Value: make([]byte, publish.DefaultMaxRecordBytes)},
	} {
		err := p.Send(t.Context(), record("orders", "good"), bad)
		expectError(t, err, nil, text)
		expectError(t, err, nil, "records[1]")
	}
	c.expectValues("orders")
}

func TestARecordAtTheLimitIsSent(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, "orders")
	p := c.publisher(publish.Config{ClientOptions: []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression())}})
	must(t, p.Send(t.Context(), publish.Record{Topic: "orders", Verbatim: true, Value: make([]byte, publish.DefaultMaxRecordBytes)}))
	if got := len(c.read("orders", 1)[0].Value); got != publish.DefaultMaxRecordBytes {
		t.Errorf("read %d bytes", got)
	}
}

func TestFailuresAreReported(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, "orders")
	p := c.publisher(publish.Config{})

	err := p.Send(t.Context(), record("odrers", "a"), record("orders", "b"))
	expectError(t, err, kerr.UnknownTopicOrPartition, "create the topic")
	if batch, ok := errors.AsType[*publish.BatchError](err); !ok || batch.Errs[0] == nil || batch.Errs[1] != nil {
		t.Errorf("%#v does not blame the first record alone", err)
	}

	answer := make(chan error, 1)
	must(t, p.SendAsync(t.Context(), record("odrers", "c"), func(err error) { answer <- err }))
	must(t, p.Flush(t.Context()))
	expectError(t, <-answer, kerr.UnknownTopicOrPartition, "odrers")

	must(t, p.SendAsync(t.Context(), record("odrers", "d"), nil))
	expectError(t, p.Close(), kerr.UnknownTopicOrPartition, "odrers")
}

func TestARecordTimesOutWhileTheBrokerIsDown(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, "orders")
	c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	err := c.publisher(publish.Config{Timeout: time.Second}).Send(t.Context(), record("orders", "a"))
	expectError(t, err, kgo.ErrRecordTimeout, "check the brokers")
}

func TestFullBuffer(t *testing.T) {
	t.Parallel()
	for _, fail := range []bool{false, true} {
		c := newFake(t, 1, "orders")
		p := c.publisher(publish.Config{MaxBufferedBytes: 1, FailWhenFull: fail})
		stalled, resume := c.stall()
		must(t, p.SendAsync(t.Context(), record("orders", "first"), nil))
		<-stalled

		if fail {
			expectError(t, p.Send(t.Context(), record("orders", "refused")), publish.ErrBufferFull, "MaxBufferedBytes")
			resume()
			must(t, p.Flush(t.Context()))
		} else {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			expectError(t, p.Send(ctx, record("orders", "given up")), context.DeadlineExceeded, "")
			cancel()
			resume()
		}
		must(t, p.Send(t.Context(), record("orders", "second")))
		c.expectValues("orders", "first", "second")
	}
}

func TestOneCallersCancellationFailsNoOtherRecord(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, "orders")
	p := c.publisher(publish.Config{})
	stalled, resume := c.stall()
	ctx, cancel := context.WithCancel(t.Context())
	answer := make(chan error)
	go func() { answer <- p.Send(ctx, record("orders", "impatient")) }()
	<-stalled
	must(t, p.SendAsync(ctx, record("orders", "buffered"), nil))
	must(t, p.SendAsync(t.Context(), record("orders", "patient"), nil))
	cancel()
	expectError(t, <-answer, context.Canceled, "may still be written")
	resume()
	must(t, p.Flush(t.Context()))
	c.expectValues("orders", "impatient", "buffered", "patient")
}

func TestRateLimit(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, "orders")
	p := c.publisher(publish.Config{RateLimit: 1.0 / 3600})
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Minute)
	defer cancel()
	must(t, p.Send(ctx, record("orders", "now")))
	expectError(t, p.Send(ctx, record("orders", "in an hour")), nil, "rate limit")
	c.expectValues("orders", "now")
}

func TestBadConfig(t *testing.T) {
	t.Parallel()
	for field, cfg := range map[string]publish.Config{
		"Brokers":          {Brokers: []string{""}},
		"TopicPrefix":      {TopicPrefix: "a/"},
		"Partitioner":      {Partitioner: 3},
		"RateLimit":        {RateLimit: math.NaN()},
		"MaxRecordBytes":   {MaxRecordBytes: 1 << 30},
		"MaxBufferedBytes": {MaxBufferedBytes: -1},
		"Timeout":          {Timeout: 30},
		"ClientOptions[0]": {ClientOptions: []kgo.Opt{kgo.ConsumeTopics("orders")}},
	} {
		cfg.Brokers = append(cfg.Brokers, "127.0.0.1:9092")
		_, err := publish.New(cfg)
		expectError(t, err, nil, "Config."+field)
	}
}

func TestNoDatabaseDriverIsCompiledIn(t *testing.T) {
	t.Parallel()
	drivers := regexp.MustCompile(`(?m)^.*(jackc|redis).*$`)
	for packages, want := range map[string]bool{
		". .. ../../handlers ../../handlers/dedup": false,
		"./outbox":                        true,
		"../../handlers/dedup/redisdedup": true,
	} {
		out, err := exec.Command("go", append([]string{"list", "-deps"}, strings.Fields(packages)...)...).Output()
		must(t, err)
		if found := drivers.Find(out); (found != nil) != want {
			t.Errorf("the driver among the imports of %s is %q", packages, found)
		}
	}
}
