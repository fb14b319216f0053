package deploytest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// stuckAfter turns a hang into a failure.
const stuckAfter = 2 * time.Minute

// must is for errors that no shipped file can cause: a panic would leave the
// processes of other tests running.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// inRepo returns the absolute path of a file of the checkout.
func inRepo(elem ...string) string {
	return filepath.Join(append([]string{must(filepath.Abs("../.."))}, elem...)...)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

// writeFile returns the file's path.
func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
	return path
}

// run runs a tool in dir, and returns its standard output.
func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// eventually polls another process's state until condition passes.
func eventually(t *testing.T, condition func() error) {
	t.Helper()
	for deadline := time.Now().Add(stuckAfter); ; time.Sleep(50 * time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

// get returns the body of a reply of 200.
func get(url string) (string, error) {
	reply, err := (&http.Client{Timeout: stuckAfter}).Get(url)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s: %s", url, reply.Status, body)
	}
	return string(body), err
}

// find returns the first match of pattern and its groups. ^ and $ match at lines.
func find(t *testing.T, text, pattern string) []string {
	t.Helper()
	match := regexp.MustCompile(`(?m)` + pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	return match
}

// A process runs until it is stopped or its test ends.
type process struct {
	cmd    *exec.Cmd
	log    string // the file with its stdout and stderr
	exited chan struct{}
}

// start gives the process no environment but env, so that no KEYRAIL_* or
// OTEL_* variable of the developer's can point it elsewhere.
func start(t *testing.T, env []string, name string, args ...string) *process {
	t.Helper()
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	p := &process{cmd: exec.CommandContext(t.Context(), name, args...), log: log.Name(), exited: make(chan struct{})}
	p.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	check(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // ProcessState has the result
	}()
	t.Cleanup(func() {
		<-p.exited
		if t.Failed() {
			t.Logf("%s:\n%s", p.cmd, p.output(t))
		}
	})
	return p
}

func (p *process) output(t *testing.T) string { return readFile(t, p.log) }

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// await waits for pattern in the output, and returns its last group.
func (p *process) await(t *testing.T, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	eventually(t, func() error {
		exited := p.hasExited()
		if match = re.FindStringSubmatch(p.output(t)); match != nil {
			return nil
		}
		if exited {
			t.Fatalf("%s exited without printing %q", p.cmd, pattern)
		}
		return fmt.Errorf("%s has not printed %q", p.cmd, pattern)
	})
	return match[len(match)-1]
}

// succeeds waits for an exit status of 0, and returns the output.
func (p *process) succeeds(t *testing.T) string {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(stuckAfter):
		t.Fatalf("%s has not exited", p.cmd)
	}
	if !p.cmd.ProcessState.Success() {
		t.Fatalf("%s: %v", p.cmd, p.cmd.ProcessState)
	}
	return p.output(t)
}

// stop ends the process as a container engine does, and returns its output.
func (p *process) stop(t *testing.T) string {
	t.Helper()
	check(t, p.cmd.Process.Signal(syscall.SIGTERM))
	return p.succeeds(t)
}
