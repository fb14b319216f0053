//go:build integration && unix

package main

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestRunWaitsForRedisAndTheNextWorkerSeesItsIDs(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	calls := make(chan string, 10)
	url := startService(t, func(_ *http.Request, body string) int { calls <- body; return http.StatusOK })
	socket := filepath.Join(t.TempDir(), "s")
	args := runArgs(broker, url, "--dedup", "redis", "--dedup-redis-url", "unix://"+socket)
	send := func(value, id string) {
		if err := newClient(t, broker).ProduceSync(t.Context(), headed(value, "keyrail-id="+id)).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	finish := func(c *invocation, call, counts string) {
		if got := receive(t, calls, "a call"); got != call {
			t.Errorf("got the call %q, want %q", got, call)
		}
		c.stop()
		c.expectExit(t, 0)
		expectText(t, c.stdout.String(), counts)
	}

	send("first", "1")
	c := start(t, args...)
	c.stderr.await(t, "read the dedup store")
	server := exec.CommandContext(t.Context(), "redis-server", "--port", "0", "--unixsocket", socket, "--save", "")
	if err := server.Start(); err != nil {
		t.Fatalf("this test needs Redis: %v", err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	finish(c, "first", "1 succeeded")

	send("again", "1")
	send("second", "2")
	finish(start(t, args...), "second", "0 dead-lettered, 1 skipped")
}
