//go:build integration && linux

package memory

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
)

const (
	boundMiB = 256
	// patience bounds each wait. Only a failing test uses it up.
	patience = 10 * time.Minute
)

// A backlog is a source topic, and the spec of the next worker to read it.
type backlog struct {
	t *testing.T
	spec
}

func must(t *testing.T, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}

// newBacklog creates a topic and fills it. options are the producer's.
func newBacklog(t *testing.T, s spec, partitions int32, records iter.Seq[*kgo.Record], options ...kgo.Opt) *backlog {
	brokers := os.Getenv("KEYRAIL_TEST_BROKERS")
	if brokers == "" {
		t.Fatal("KEYRAIL_TEST_BROKERS is not set: run make memory, or set it to host:port")
	}
	suffix := strings.ToLower(rand.Text()[:8])
	s.Brokers, s.Group, s.Topic = strings.Split(brokers, ","), "billing-"+suffix, "orders-"+suffix
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.Brokers...), kgo.DefaultProduceTopic(s.Topic),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1))...)
	must(t, "open a client", err)
	t.Cleanup(client.Close)
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(t.Context(), partitions, 1, nil, s.Topic)
	must(t, "create the source", err)
	t.Cleanup(func() {
		names := retrytopics.Names{Group: s.Group, Source: s.Topic}
		topics := []string{s.Topic, names.Tier(s.Retry), names.Hold(), names.DLQ()}
		for _, delay := range retrytopics.Timers() {
			topics = append(topics, names.Timer(delay))
		}
		_, err := admin.DeleteTopics(context.Background(), topics...)
		must(t, "delete the topics", err)
	})

	var failure atomic.Pointer[error]
	note := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.Store(new(err))
		}
	}
	for r := range records {
		client.Produce(t.Context(), r, note)
	}
	must(t, "produce", client.Flush(t.Context()))
	if err := failure.Load(); err != nil {
		must(t, "produce", *err)
	}
	return &backlog{t, s}
}

// A process is a worker in a process of its own.
type process struct {
	t        *testing.T
	cmd      *exec.Cmd
	statuses *json.Decoder
	logPath  string
	began    time.Time
}

func (b *backlog) start() *process {
	t := b.t
	text, err := json.Marshal(b.spec)
	must(t, "encode the spec", err)
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), os.Args[0]), logPath: filepath.Join(t.TempDir(), "log"), began: time.Now()}
	log, err := os.Create(p.logPath)
	must(t, "create the log", err)
	defer log.Close()
	// The collector has its default settings, whatever the test's are.
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), specVariable+"="+string(text), "GOGC=100", "GOMEMLIMIT=off"), log
	_, err = p.cmd.StdinPipe()
	must(t, "open a pipe", err)
	output, err := p.cmd.StdoutPipe()
	must(t, "open a pipe", err)
	p.statuses = json.NewDecoder(output)
	must(t, "start a worker", p.cmd.Start())
	t.Cleanup(func() {
		_ = p.cmd.Wait() // reaps it after a failed test
		if text := p.log(); t.Failed() {
			t.Logf("the worker's log ends:\n%s", text[max(0, len(text)-2000):])
		}
	})
	return p
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logPath)
	must(p.t, "read the log", err)
	return string(text)
}

// await returns the first status for which happened is true.
func (p *process) await(what string, happened func(status) bool) status {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; {
		var s status
		must(p.t, "read the worker's status", p.statuses.Decode(&s))
		if happened(s) {
			return s
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("waited %v for %s: %+v", patience, what, s)
		}
	}
}

// stop reports and checks the most memory that the process has had resident,
// and stops it. The peak in wait's resource usage would include the parent's.
func (p *process) stop(doing string) {
	p.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(p.t, "read the worker's memory", err)
	_, rest, _ := strings.Cut(string(text), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	must(p.t, "read the worker's memory", err)
	p.t.Logf("%s: peak RSS %d MiB, in %v", doing, kib>>10, time.Since(p.began).Round(100*time.Millisecond))
	if kib>>10 >= boundMiB {
		p.t.Errorf("%s: the peak is not under %d MiB", doing, boundMiB)
	}

	must(p.t, "signal the worker", p.cmd.Process.Signal(syscall.SIGTERM))
	for p.statuses.Decode(new(status)) == nil {
		continue // it must not block on a full pipe
	}
	must(p.t, "stop the worker", p.cmd.Wait())
}
