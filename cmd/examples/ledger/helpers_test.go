//go:build integration && unix

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/handlers/pgschema/pgtest"
)

const (
	accounts   = 1000
	partitions = 4
	clients    = 16
)

var transferCount = flag.Int("transfers", 6000, "how many transfers to make")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTopic returns options with a new topic and group on the tests' Kafka.
func newTopic(t testing.TB) (options, *kadm.Client) {
	name := "ledger-" + rand.Text()[:8]
	o := options{brokers: os.Getenv("KEYRAIL_TEST_BROKERS"), topic: name, group: name, sessionTimeout: 3 * time.Second}
	if o.brokers == "" {
		t.Fatal("KEYRAIL_TEST_BROKERS is not set: use make test-integration")
	}
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(strings.Split(o.brokers, ",")...), kgo.MetadataMinAge(50*time.Millisecond))
	must(t, err)
	_, err = admin.CreateTopic(t.Context(), partitions, -1, nil, name)
	must(t, err)
	t.Cleanup(func() {
		defer admin.Close()
		topics, err := admin.ListTopics(context.Background())
		must(t, err)
		_, err = admin.DeleteTopics(context.Background(),
			slices.DeleteFunc(topics.Names(), func(topic string) bool { return !strings.HasPrefix(topic, name) })...)
		must(t, err)
	})
	return o, admin
}

func newTransfers(n int) []transfer {
	random := mathrand.New(mathrand.NewPCG(1, 2))
	transfers := make([]transfer, n)
	for i := range transfers {
		from := random.IntN(accounts)
		to := (from + 1 + random.IntN(accounts-1)) % accounts
		transfers[i] = transfer{fmt.Sprint("t", i), fmt.Sprint("a", from), fmt.Sprint("a", to), 1 + random.Int64N(100_000)}
	}
	return transfers
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}

func postOnce(ctx context.Context, url string, tr transfer) (status int, err error) {
	body, err := json.Marshal(tr)
	if err != nil {
		return 0, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

// submit posts each transfer, in the background, until it is accepted.
func submit(t testing.TB, url string, transfers []transfer) (wait func()) {
	var next atomic.Int64
	var senders sync.WaitGroup
	ctx := t.Context()
	for range clients {
		senders.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(transfers)) && ctx.Err() == nil; {
				switch status, err := postOnce(ctx, url, transfers[i]); {
				case status == http.StatusAccepted:
					i = next.Add(1) - 1
				case status == http.StatusServiceUnavailable:
					<-time.After(50 * time.Millisecond) // a client's backoff
				case ctx.Err() == nil:
					t.Errorf("post %v: status %d, error %v", transfers[i], status, err)
					return
				}
			}
		})
	}
	t.Cleanup(senders.Wait)
	return senders.Wait
}

func applied(books *pgtest.Database) int { return books.Int("SELECT count(*) FROM keyrail_inbox") }

func expectBalances(t testing.TB, books *pgtest.Database, transfers []transfer) {
	t.Helper()
	excess := map[string]int64{}
	for _, tr := range transfers {
		excess[tr.From] += tr.Cents
		excess[tr.To] -= tr.Cents
	}
	var account string
	var cents int64
	rows, _ := books.Query(t.Context(), "SELECT account, cents FROM balances")
	_, err := pgx.ForEachRow(rows, []any{&account, &cents}, func() error {
		excess[account] += cents
		return nil
	})
	must(t, err)
	for account, cents := range excess {
		if cents != 0 {
			t.Errorf("%s is off by %d cents", account, cents)
		}
	}
}
