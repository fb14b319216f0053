package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// stuckAfter turns a hang into a failure that shows the output so far.
const stuckAfter = 2 * time.Minute

func receive[T any](t *testing.T, c <-chan T, what string) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(stuckAfter):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// An output is a stream that a test can wait on.
type output struct {
	mu    sync.Mutex
	text  strings.Builder
	wrote chan struct{}
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.wrote <- struct{}{}:
	default:
	}
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// await waits for pattern to appear, and returns its last group.
func (o *output) await(t *testing.T, pattern string) string {
	t.Helper()
	for re := regexp.MustCompile(pattern); ; receive(t, o.wrote, pattern) {
		if match := re.FindStringSubmatch(o.String()); match != nil {
			return match[len(match)-1]
		}
	}
}

// An invocation is a command line that is running, in this process or its own.
type invocation struct {
	stdout, stderr *output
	stop           func()
	exited         chan struct{}
	status         int
}

func newInvocation(t *testing.T) *invocation {
	c := &invocation{
		stdout: &output{wrote: make(chan struct{}, 1)},
		stderr: &output{wrote: make(chan struct{}, 1)},
		exited: make(chan struct{}),
	}
	t.Cleanup(func() {
		if c.stop != nil {
			c.stop()
			receive(t, c.exited, "the command to stop")
		}
		if t.Failed() {
			t.Logf("stdout:\n%s\nstderr:\n%s", c.stdout, c.stderr)
		}
	})
	return c
}

func start(t *testing.T, args ...string) *invocation {
	return startIn(context.Background(), t, args...)
}

func startIn(ctx context.Context, t *testing.T, args ...string) *invocation {
	c := newInvocation(t)
	ctx, c.stop = context.WithCancel(ctx)
	go func() {
		c.status = execute(ctx, append([]string{}, args...), c.stdout, c.stderr)
		close(c.exited)
	}()
	return c
}

func (c *invocation) expectExit(t *testing.T, status int) {
	t.Helper()
	receive(t, c.exited, "the command to exit")
	if c.status != status {
		t.Fatalf("exit status %d, want %d", c.status, status)
	}
}

// expectError checks that stderr is one line, and holds each of parts.
func (c *invocation) expectError(t *testing.T, status int, parts ...string) {
	t.Helper()
	c.expectExit(t, status)
	text := c.stderr.String()
	if !strings.HasPrefix(text, "keyrail: ") || strings.Index(text, "\n") != len(text)-1 {
		t.Error("stderr is not one line from keyrail")
	}
	expectText(t, text, parts...)
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in the output", part)
		}
	}
}

// startBroker returns a broker whose topic "orders" has one partition.
func startBroker(t *testing.T) (cluster *kfake.Cluster, addr string) {
	t.Helper()
	cluster = fakeBrokers(t, kfake.SeedTopics(1, "orders"))
	return cluster, cluster.ListenAddrs()[0]
}

func newClient(t *testing.T, addr string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// produce writes records, each given as "key:value", to "orders".
func produce(t *testing.T, addr string, records ...string) {
	t.Helper()
	var batch []*kgo.Record
	for _, record := range records {
		key, value, _ := strings.Cut(record, ":")
		batch = append(batch, kgo.KeyStringRecord(key, value))
	}
	if err := newClient(t, addr, kgo.DefaultProduceTopic("orders")).ProduceSync(t.Context(), batch...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

// startService returns the URL of a webhook that answers with reply's status.
func startService(t *testing.T, reply func(req *http.Request, body string) int) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		w.WriteHeader(reply(req, string(body)))
	}))
	t.Cleanup(s.Close)
	return s.URL
}

// busyAddr returns a loopback address that is in use, and accepts nothing.
func busyAddr(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

// closedAddr returns an address that refuses connections for as long as the
// test runs: the local end of an open connection, which nothing listens on.
func closedAddr(t *testing.T) string {
	t.Helper()
	conn, err := net.Dial("tcp", busyAddr(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

func runArgs(broker, url string, more ...string) []string {
	return append([]string{"run", "--brokers", broker, "--group", "billing", "--topic", "orders", "--webhook", url}, more...)
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decodeJSON(t *testing.T, text string, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
}

// poll is for what a broker learns from its controller a moment after the answer.
func poll(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(stuckAfter); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// saveAs writes text to a file of that name in a new directory.
func saveAs(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func fakeBrokers(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster
}

// squeezed returns text with one space between words, to compare a table's rows.
func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }
