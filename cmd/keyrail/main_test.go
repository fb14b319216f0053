//go:build unix

package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

type binary string

var binaryDir string

func TestMain(m *testing.M) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "keyrail-cmd-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-buildvcs=false", "-ldflags", "-X main.version=v1.2.3", "-o", binaryDir, ".").CombinedOutput()
})

func buildBinary(t *testing.T) binary {
	t.Helper()
	if out, err := build(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return binary(filepath.Join(binaryDir, "keyrail"))
}

func (b binary) start(t *testing.T, args ...string) (c *invocation, signal func(syscall.Signal)) {
	t.Helper()
	c = newInvocation(t)
	cmd := exec.Command(string(b), args...)
	cmd.Stdout, cmd.Stderr = c.stdout, c.stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	c.stop = func() { _ = cmd.Process.Kill() }
	go func() {
		_ = cmd.Wait()
		c.status = cmd.ProcessState.ExitCode()
		close(c.exited)
	}()
	return c, func(s syscall.Signal) {
		if err := cmd.Process.Signal(s); err != nil {
			t.Fatal(err)
		}
	}
}

// startDraining signals a worker whose one call lasts until release is closed,
// and waits until it has begun to stop.
func (b binary) startDraining(t *testing.T, broker string, first syscall.Signal, release <-chan struct{}) (*invocation, func(syscall.Signal)) {
	produce(t, broker, "a:1", "a:2")
	called := make(chan struct{}, 2)
	url := startService(t, func(req *http.Request, _ string) int {
		called <- struct{}{}
		select {
		case <-release:
		case <-req.Context().Done():
		}
		return http.StatusOK
	})
	c, signal := b.start(t, runArgs(broker, url, "--timeout", "5m")...)
	receive(t, called, "a call")
	signal(first)
	c.stderr.await(t, "a second signal exits at once")
	return c, signal
}

func TestBinary(t *testing.T) {
	t.Parallel()
	keyrail := buildBinary(t)

	t.Run("a signal drains, commits and exits 0", func(t *testing.T) {
		for _, first := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
			_, broker := startBroker(t)
			release := make(chan struct{})
			c, _ := keyrail.startDraining(t, broker, first, release)
			close(release)
			c.expectExit(t, 0)

			// The second record may start just before the worker sees the signal.
			succeeded := c.stdout.await(t, `^keyrail stopped: ([12]) succeeded, 0 retried.*\n$`)
			offsets, err := kadm.NewClient(newClient(t, broker)).FetchOffsets(t.Context(), "billing")
			if err != nil {
				t.Fatal(err)
			}
			if at := offsets["orders"][0].At; strconv.FormatInt(at, 10) != succeeded {
				t.Errorf("%v: committed %d after %s succeeded", first, at, succeeded)
			}
		}
	})
	t.Run("a second signal does not wait for the call", func(t *testing.T) {
		_, broker := startBroker(t)
		c, signal := keyrail.startDraining(t, broker, syscall.SIGTERM, nil)
		signal(syscall.SIGINT)
		c.expectExit(t, 128+int(syscall.SIGINT))
	})
	t.Run("the linker sets the version", func(t *testing.T) {
		c, _ := keyrail.start(t, "--version")
		c.expectExit(t, 0)
		expectText(t, c.stdout.String(), "keyrail version v1.2.3\n")
	})
	t.Run("a bad flag exits 2", func(t *testing.T) {
		c, _ := keyrail.start(t, "run", "--retry", "soon")
		c.expectError(t, exitUsage, "--retry")
	})
	t.Run("a missing topic exits 1", func(t *testing.T) {
		_, broker := startBroker(t)
		c, _ := keyrail.start(t, runArgs(broker, "http://"+closedAddr(t), "--topic", "odrers")...)
		c.expectError(t, exitFailure, "odrers")
	})
	t.Run("dev stops on a signal", func(t *testing.T) {
		c, signal := keyrail.start(t, "dev", "--port", "0")
		c.stdout.await(t, devListening)
		signal(syscall.SIGINT)
		c.expectExit(t, 0)
	})
}
