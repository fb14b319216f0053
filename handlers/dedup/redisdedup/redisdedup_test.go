//go:build integration && unix

package redisdedup_test

import (
	"bufio"
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyrail/keyrail/handlers/dedup"
	"github.com/keyrail/keyrail/handlers/dedup/redisdedup"
	"github.com/keyrail/keyrail/worker"
)

// keyV1 marks the record at offset 1, for the group "billing".
const keyV1 = "keyrail:dedup:v1:c6f097822ed4a71a0a69619aea6b96a1"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startRedis(t *testing.T) (client *redis.Client, kill func()) {
	socket := filepath.Join(t.TempDir(), "s")
	server := exec.Command("redis-server", "--port", "0", "--unixsocket", socket, "--save", "")
	log, err := server.StdoutPipe()
	must(t, err)
	if err := server.Start(); err != nil {
		t.Fatalf("these tests need Redis: %v", err)
	}
	kill = sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	t.Cleanup(kill)
	for lines := bufio.NewScanner(log); !strings.Contains(strings.ToLower(lines.Text()), "ready to accept"); {
		if !lines.Scan() {
			t.Fatal("Redis did not start")
		}
	}
	client = redis.NewClient(&redis.Options{Network: "unix", Addr: socket})
	t.Cleanup(func() { client.Close() })
	return client, kill
}

func TestRedis(t *testing.T) {
	client, kill := startRedis(t)
	store, err := redisdedup.New(client, redisdedup.Config{Retention: time.Hour})
	must(t, err)
	calls := 0
	h, err := dedup.Wrap(dedup.Config{Group: "billing", Store: store}, worker.HandlerFunc(func(context.Context, *worker.Record) error {
		calls++
		return nil
	}))
	must(t, err)
	expect := func(offset int64, want error, wantCalls int) {
		t.Helper()
		err := h.Handle(t.Context(), &worker.Record{Topic: "orders", Offset: offset, Timestamp: time.UnixMilli(1_700_000_000_000)})
		if !errors.Is(err, want) || calls != wantCalls {
			t.Fatalf("got %v after %d calls, want %v after %d", err, calls, want, wantCalls)
		}
	}

	expect(1, nil, 1)
	if ttl := client.TTL(t.Context(), keyV1).Val(); ttl < 30*time.Minute || ttl > time.Hour {
		t.Errorf("%s has %v to live, want an hour", keyV1, ttl)
	}
	expect(1, dedup.ErrDuplicate, 1)
	expect(2, nil, 2)
	kill()
	expect(3, worker.ErrUnavailable, 2)
}
