package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/keyrail/keyrail/worker"
)

var binaryDir string

func TestMain(m *testing.M) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "keyrail-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

var buildBinary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binaryDir, "keyrail")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/keyrail/keyrail/cmd/keyrail").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
})

// A process is the real binary, running the group's first route.
type process struct {
	group *group
	cmd   *exec.Cmd
}

// StartProcess runs "keyrail run" with a webhook that calls the first route's
// handler. Its flags for concurrency and retries are the scenario's to give.
func (g *group) StartProcess(flags ...string) *process {
	g.t.Helper()
	binary, err := buildBinary()
	g.must("build the binary", err)
	receiver := httptest.NewServer(g.webhook(g.watch(g.Config.Routes[0].Handler)))
	g.t.Cleanup(receiver.Close)

	cmd := exec.CommandContext(g.t.Context(), binary, append([]string{
		"run",
		"--brokers", strings.Join(g.Brokers, ","),
		"--group", g.Config.Group,
		"--topic", g.Names.Source,
		"--webhook", receiver.URL,
		"--session-timeout", shortSession.String(),
	}, flags...)...)
	cmd.Stdout, cmd.Stderr = &g.Log, &g.Log
	g.must("start the binary", cmd.Start())
	g.t.Cleanup(func() { _ = cmd.Wait() }) // reaps it after a failed scenario
	return &process{g, cmd}
}

// Kill is kill -9. It returns once the calls that were running have ended.
func (p *process) Kill() {
	p.group.t.Helper()
	p.group.Ledger.Fault()
	p.group.must("kill the binary", p.cmd.Process.Kill())
	_ = p.cmd.Wait() // reports the signal
	expectEqual(p.group.t, "how the binary ended", p.cmd.ProcessState.String(), "signal: killed")
	p.group.Await("the dead binary's calls to end", func() bool { return p.group.Ledger.Totals().Running == 0 })
}

// Stop sends SIGTERM and waits for exit status 0.
func (p *process) Stop() {
	p.group.t.Helper()
	p.group.must("signal the binary", p.cmd.Process.Signal(syscall.SIGTERM))
	defer context.AfterFunc(p.group.Context(), func() { _ = p.cmd.Process.Kill() })()
	p.group.must("stop the binary", p.cmd.Wait())
}

// webhook turns a request back into a call of h, and its outcome into a reply.
func (g *group) webhook(h worker.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		value, err := io.ReadAll(req.Body)
		if err != nil {
			return // the sender died in mid-request
		}
		number := func(name string) int64 {
			n, err := strconv.ParseInt(req.Header.Get(name), 10, 64)
			if err != nil {
				g.t.Errorf("header %s: %v", name, err)
			}
			return n
		}
		switch err := h.Handle(req.Context(), &worker.Record{
			Topic:     req.Header.Get("Keyrail-Topic"),
			Partition: int32(number("Keyrail-Partition")),
			Offset:    number("Keyrail-Offset"),
			Attempt:   int(number("Keyrail-Attempt")),
			Key:       []byte(req.Header.Get("Keyrail-Key")),
			Value:     value,
		}); {
		case errors.Is(err, worker.ErrPermanent):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case err != nil:
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
}

// Kcat runs kcat on the cluster and returns its output. Without kcat the test
// is skipped, but under the build tag integration it fails.
func (c *cluster) Kcat(input string, args ...string) string {
	c.t.Helper()
	if _, err := exec.LookPath("kcat"); err != nil && !integration {
		c.t.Skip("kcat is not installed")
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(c.Context(), "kcat", append([]string{"-b", strings.Join(c.Brokers, ",")}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("kcat %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out)
}
