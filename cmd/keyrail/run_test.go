package main

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	resp, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(data)
}

func TestRunPostsInKeyOrderAndSumsUp(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	produce(t, broker, "PRIVATE-a:PRIVATE-flaky", "PRIVATE-b:PRIVATE-bad", "PRIVATE-a:PRIVATE-last")
	calls := make(chan string, 100)
	url := startService(t, func(req *http.Request, body string) int {
		call := strings.TrimPrefix(body, "PRIVATE-") + req.Header.Get("Keyrail-Attempt")
		calls <- call
		switch call {
		case "flaky1":
			return http.StatusInternalServerError
		case "bad1":
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})

	c := start(t, runArgs(broker, url+"/?token=PRIVATE", "--retry", "200ms, 1s", "--log-format", "json", "--log-level", "debug")...)
	var got []string
	for range 4 {
		got = append(got, receive(t, calls, "a call"))
	}
	c.stop()
	c.expectExit(t, 0)

	keyA := slices.DeleteFunc(got, func(call string) bool { return call == "bad1" })
	if want := []string{"flaky1", "flaky2", "last1"}; !slices.Equal(keyA, want) {
		t.Errorf("the key's calls were %v, want %v", keyA, want)
	}
	c.stderr.await(t, `"in":"2\d\dms"(.|\n)*"stopped","succeeded":2,"retried":1,"held":[01],"dead_lettered":1,`)
	for line := range strings.Lines(c.stderr.String()) {
		if !json.Valid([]byte(line)) || strings.Contains(line, "PRIVATE") {
			t.Errorf("a log line is not JSON, or has private text: %s", line)
		}
	}
}

func TestListenServesProbesAndMetrics(t *testing.T) {
	t.Parallel()
	cluster, broker := startBroker(t)
	produce(t, broker, "a:1")
	mayJoin := make(chan struct{})
	cluster.ControlKey(kmsg.JoinGroup.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.SleepControl(func() {
			select {
			case <-mayJoin:
			case <-t.Context().Done():
			}
		})
		return nil, nil, false
	})
	called := make(chan struct{}, 1)
	url := startService(t, func(*http.Request, string) int { called <- struct{}{}; return http.StatusOK })

	c := start(t, runArgs(broker, url, "--listen", "127.0.0.1:0")...)
	base := "http://" + c.stderr.await(t, `address=(\S+)\n`)
	expectStatus := func(path string, want int) {
		t.Helper()
		if got, body := get(t, base+path); got != want {
			t.Errorf("%s answered %d %s, want %d", path, got, body, want)
		}
	}
	expectStatus("/livez", http.StatusOK)
	expectStatus("/readyz", http.StatusServiceUnavailable)

	close(mayJoin)
	receive(t, called, "a call")
	expectStatus("/readyz", http.StatusOK)
	_, metrics := get(t, base+"/metrics")
	expectText(t, metrics, "\nkeyrail_", `topic="orders"`, "\ngo_goroutines ", "\nkeyrail_build_info{")
	expectStatus("/debug/pprof/heap", http.StatusNotFound)

	c = start(t, runArgs(broker, url, "--listen", "127.0.0.1:0", "--pprof")...)
	base = "http://" + c.stderr.await(t, `address=(\S+)\n`)
	expectStatus("/debug/pprof/heap", http.StatusOK)
	expectStatus("/debug/pprof/cmdline", http.StatusNotFound)
}

func TestRunThatCannotStartIsOneLineAndStatus1(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	closed, busy := closedAddr(t), busyAddr(t)
	for name, c := range map[string]struct {
		args []string
		want string
	}{
		"unreachable broker": {runArgs(closed, "http://"+closed), closed},
		"missing topic":      {runArgs(broker, "http://"+closed, "--topic", "odrers"), "odrers"},
		"address in use":     {runArgs(broker, "http://"+closed, "--listen", busy), "give --listen a free address"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start(t, c.args...).expectError(t, exitFailure, c.want)
		})
	}
}
