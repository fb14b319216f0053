//go:build integration && unix

package outbox_test

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.opentelemetry.io/otel/trace"

	"github.com/keyrail/keyrail/handlers/pgschema/pgtest"
	"github.com/keyrail/keyrail/worker/publish"
	"github.com/keyrail/keyrail/worker/publish/outbox"
)

//go:embed testdata/v1_rows.sql
var rowsV1 string

// A rig is a database and a broker whose topic "orders" has one partition.
type rig struct {
	*testing.T
	db    *pgtest.Database
	kafka *kfake.Cluster
	box   *outbox.Outbox
	spans trace.TracerProvider // of its relays
}

func TestOutbox(t *testing.T) {
	postgres := pgtest.Start(t)
	for name, test := range map[string]func(*rig){
		"version 1 rows are sent byte for byte":   sendsVersion1,
		"a record is sent only if its tx commits": sendsWhatCommits,
		"a row that commits late is sent":         sendsLateCommit,
		"a row stays until the broker confirms":   keepsUnconfirmedRows,
		"a resent record has the same id":         resendsWithSameID,
		"replicas keep order and repeat nothing":  replicasTakeTurns,
		"a relay stops though the broker hangs":   stopsWhileBrokerHangs,
		"a missing topic holds back only itself":  missingTopicWaits,
		"nothing overtakes a refused row":         refusedRowHoldsItsKey,
		"a recreated topic is written":            outlastsRecreatedTopic,
		"a backlog of large rows is sent":         sendsLargeRows,
		"Add refuses what cannot be sent":         refusesBadRecords,
		"a row keeps its transaction's trace":     keepsTrace,
		"a table's name is only a name":           quotesTableName,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &rig{T: t, db: postgres.NewDatabase(t)}
			var err error
			r.kafka, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
			r.must(err)
			t.Cleanup(r.kafka.Close)
			r.db.Run(schemaV1)
			r.open("")
			test(r)
		})
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open(table string) {
	var err error
	r.box, err = outbox.Open(r.Context(), r.db.Pool, outbox.Config{Table: table, Logger: slog.New(slog.NewTextHandler(r.Output(), nil))})
	r.must(err)
}

// relay starts a relay. stop returns how many rows it sent.
func (r *rig) relay() (stop func() int64) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan int64, 1)
	go func() {
		sent, err := r.box.Relay(ctx, outbox.RelayConfig{Publisher: publish.Config{Brokers: r.kafka.ListenAddrs(), TracerProvider: r.spans}, PollInterval: 10 * time.Millisecond})
		if err != nil {
			r.Error(err)
		}
		result <- sent
	}()
	stop = sync.OnceValue(func() int64 {
		cancel()
		return <-result
	})
	r.Cleanup(func() { stop() })
	return stop
}

func record(topic, value string) publish.Record {
	return publish.Record{Topic: topic, Key: []byte("k"), Value: []byte(value)}
}

func (r *rig) add(records ...publish.Record) error {
	return pgx.BeginFunc(r.Context(), r.db, func(tx pgx.Tx) error { return r.box.Add(r.Context(), tx, records...) })
}

func (r *rig) rows() int { return r.db.Int("SELECT count(*) FROM keyrail_outbox") }

func (r *rig) awaitRows(n int) {
	r.Helper()
	pgtest.Await(r, fmt.Sprint(n, " rows to be left"), func() bool { return r.rows() == n })
}

func (r *rig) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(r.kafka.ListenAddrs()...))...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

func (r *rig) createTopic(topic string, configs map[string]*string) {
	_, err := kadm.NewClient(r.client()).CreateTopic(r.Context(), 1, 1, configs, topic)
	r.must(err)
}

// read returns all that topic holds.
func (r *rig) read(topic string) (records []*kgo.Record) {
	client := r.client(kgo.ConsumeTopics(topic))
	ends, err := kadm.NewClient(client).ListEndOffsets(r.Context(), topic)
	r.must(err)
	for int64(len(records)) < ends[topic][0].Offset {
		records = append(records, client.PollFetches(r.Context()).Records()...)
	}
	return records
}

func (r *rig) expectValues(topic string, want ...string) {
	r.Helper()
	var got []string
	for _, record := range r.read(topic) {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, want) {
		r.Errorf("%s holds %.20q, want %.20q", topic, got, want)
	}
}

func (r *rig) expectRecords(want ...string) {
	r.Helper()
	show := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return strconv.Quote(string(b))
	}
	var got []string
	for _, record := range r.read("orders") {
		line := show(record.Key) + " " + show(record.Value)
		for _, h := range record.Headers {
			line += " " + h.Key + "=" + show(h.Value)
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		r.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func sendsVersion1(r *rig) {
	r.db.Run(rowsV1)
	r.relay()
	r.awaitRows(0)
	r.expectRecords(`"k" "\x00\xff" h="x" h="" h=null keyrail-id="a"`, `"" null keyrail-id="b"`, `null "" keyrail-id="c"`)
}

func sendsWhatCommits(r *rig) {
	r.relay()
	tx := r.db.Hold("SELECT")
	r.must(r.box.Add(r.Context(), tx, record("orders", "rolled back")))
	r.must(tx.Rollback(r.Context()))
	r.must(r.add(publish.Record{
		Topic: "orders", ID: "a", Value: []byte{}, DeliverAt: time.UnixMilli(1_900_000_000_000),
		Headers: []publish.Header{{Key: "h"}, {Key: "h", Value: []byte{}}},
	}))
	r.awaitRows(0)
	r.expectRecords(`null "" h=null h="" keyrail-deliver-at="2030-03-17T17:46:40.000Z" keyrail-id="a"`)
}

func sendsLateCommit(r *rig) {
	r.relay()
	slow := r.db.Hold("INSERT INTO keyrail_outbox (topic, value) VALUES ('orders', 'slow')")
	r.must(r.add(record("orders", "quick")))
	r.awaitRows(0)
	r.must(slow.Commit(r.Context()))
	r.awaitRows(0)
	r.expectValues("orders", "quick", "slow")
}

func keepsUnconfirmedRows(r *rig) {
	refusal := r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.must(r.add(record("orders", "1"), record("orders", "2")))
	r.relay()
	pgtest.Await(r, "a second round", func() bool { return refusal.Hits() >= 2 })
	if n := r.rows(); n != 2 {
		r.Fatalf("%d rows are left", n)
	}
	refusal.Remove()
	r.awaitRows(0)
	r.expectValues("orders", "1", "2")
}

func resendsWithSameID(r *rig) {
	r.must(r.add(record("orders", "1")))
	lock := r.db.Hold("SELECT FROM keyrail_outbox FOR SHARE")
	r.relay()
	pgtest.Await(r, "the relay's delete, to cut it off", func() bool {
		return r.db.Int(`SELECT count(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event_type = 'Lock'`) > 0
	})
	r.must(lock.Rollback(r.Context()))
	r.awaitRows(0)
	if records := r.read("orders"); len(records) != 2 || string(records[0].Headers[0].Value) != string(records[1].Headers[0].Value) {
		r.Errorf("got %v, want one record twice", records)
	}
}

func replicasTakeTurns(r *rig) {
	const keys, each = 4, 150
	stops := []func() int64{r.relay(), r.relay(), r.relay()}
	var writers sync.WaitGroup
	for key := range keys {
		writers.Go(func() {
			for n := range each {
				if err := r.add(publish.Record{Topic: "orders", Key: fmt.Append(nil, key), Value: fmt.Append(nil, n)}); err != nil {
					r.Error(err)
				}
			}
		})
	}
	writers.Wait()
	r.awaitRows(0)
	var sent int64
	for _, stop := range stops {
		sent += stop()
	}
	records, next := r.read("orders"), map[string]int{}
	if sent != keys*each || len(records) != keys*each {
		r.Fatalf("the relays count %d and the topic has %d, want %d", sent, len(records), keys*each)
	}
	for _, record := range records {
		if key := string(record.Key); string(record.Value) != strconv.Itoa(next[key]) {
			r.Fatalf("key %s has %s where %d belongs", key, record.Value, next[key])
		}
		next[string(record.Key)]++
	}
}

func stopsWhileBrokerHangs(r *rig) {
	hanging := make(chan struct{}, 1)
	ctx, resume := context.WithCancel(r.Context())
	defer resume()
	r.kafka.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.kafka.DropControl()
		if ctx.Err() == nil {
			hanging <- struct{}{}
			r.kafka.SleepControl(func() { <-ctx.Done() })
		}
		return nil, nil, false
	})
	r.must(r.add(record("orders", "1")))
	stop := r.relay()
	<-hanging
	if sent := stop(); sent != 0 || r.rows() != 1 {
		r.Fatalf("sent %d, and %d rows are left", sent, r.rows())
	}
	resume()
	r.relay()
	r.awaitRows(0)
}

func missingTopicWaits(r *rig) {
	const backlog = 2500 // more than a round takes
	r.db.Run(fmt.Sprintf("INSERT INTO keyrail_outbox (topic, key) SELECT 'later', 'k' FROM generate_series(1, %d)", backlog))
	r.must(r.add(record("orders", "1")))
	r.relay()
	r.awaitRows(backlog)
	r.createTopic("later", nil)
	r.awaitRows(0)
	r.expectValues("orders", "1")
	r.expectValues("later", make([]string, backlog)...)
}

func refusedRowHoldsItsKey(r *rig) {
	r.createTopic("small", map[string]*string{"max.message.bytes": new("10000")})
	noise := make([]byte, publish.DefaultMaxRecordBytes-100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	// The broker refuses the first of these, and the relay itself the third.
	r.must(r.add(record("small", string(noise)), record("small", strings.Repeat("x", 1000))))
	r.db.Run(`INSERT INTO keyrail_outbox (topic, key, value) VALUES ('orders', 'k', repeat('x', 2000000)::bytea), ('orders', 'k', 'next')`)
	r.createTopic("other", nil)
	r.must(r.add(record("other", "free")))
	r.relay()
	r.awaitRows(4)
	r.expectValues("small")
	r.expectValues("orders")

	r.db.Run("UPDATE keyrail_outbox SET value = 'mended' WHERE length(value) > 10000")
	r.awaitRows(0)
	r.expectValues("small", "mended", strings.Repeat("x", 1000))
	r.expectValues("orders", "mended", "next")
}

func outlastsRecreatedTopic(r *rig) {
	r.relay()
	r.must(r.add(record("orders", "old")))
	r.awaitRows(0)
	_, err := kadm.NewClient(r.client()).DeleteTopic(r.Context(), "orders")
	r.must(err)
	r.createTopic("orders", nil)
	r.must(r.add(record("orders", "new")))
	r.awaitRows(0)
	r.expectValues("orders", "new")
}

func sendsLargeRows(r *rig) {
	var want []string
	for n := range 12 {
		want = append(want, strconv.Itoa(n)+strings.Repeat("x", 900_000))
		r.must(r.add(record("orders", want[n])))
	}
	r.relay()
	r.awaitRows(0)
	r.expectValues("orders", want...)
}

func refusesBadRecords(r *rig) {
	for text, bad := range map[string]publish.Record{
		"legal topic":  {Topic: "a b"},
		"too large":    {Topic: "orders", Value: make([]byte, publish.DefaultMaxRecordBytes)},
		"Record.ID":    {Topic: "orders", ID: "\x00"},
		"header's key": {Topic: "orders", Headers: []publish.Header{{Key: "\xff"}}},
	} {
		var batch pgx.Batch
		err := r.box.Queue(r.Context(), &batch, record("orders", "good"), bad)
		if err == nil || !strings.Contains(err.Error(), text) || batch.Len() > 0 {
			r.Errorf("got %v and %d statements, want %q and none", err, batch.Len(), text)
		}
	}
}

func quotesTableName(r *rig) {
	r.db.Run(`CREATE SCHEMA "My App"`)
	r.open(`My App.x"; DROP TABLE keyrail_outbox; --'%s$1`)
	r.must(r.add(record("orders", "1")))
	stop := r.relay()
	pgtest.Await(r, "the record", func() bool { return len(r.read("orders")) == 1 })
	if sent := stop(); sent != 1 || r.rows() != 0 {
		r.Errorf("sent %d", sent)
	}
}
