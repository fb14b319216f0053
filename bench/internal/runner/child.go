package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/pass"
)

// ChildVariable is the environment variable that tells this program to be the
// Go contestant that it names.
const ChildVariable = "KEYRAIL_BENCH_CHILD"

// slack is how long a child may take to start and stop, beyond its window.
const slack = 90 * time.Second

// A child is a contestant's process. It makes one pass at a time.
type child struct {
	cmd     *exec.Cmd
	specs   io.Writer
	results *json.Decoder
	log     *tail
}

func (r *Runner) startChild(who contestants.Name) (*child, error) {
	cmd, err := r.command(who)
	if err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, log: &tail{}}
	cmd.Stderr = io.MultiWriter(c.log, r.ChildLog)
	if c.specs, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.results = json.NewDecoder(out)
	return c, cmd.Start()
}

func (r *Runner) command(who contestants.Name) (*exec.Cmd, error) {
	if c := contestants.All[who]; c.OnJVM() {
		target := filepath.Join(r.JVMDir, string(who), "target")
		if _, err := os.Stat(filepath.Join(target, "lib")); err != nil {
			return nil, fmt.Errorf("it is not built: run \"mvn package\" in %s", r.JVMDir)
		}
		classPath := filepath.Join(target, "classes") + ":" + filepath.Join(target, "lib", "*")
		args := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", classPath, c.MainClass}
		return exec.Command("java", slices.Concat(r.JavaOptions, args)...), nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), ChildVariable+"="+string(who))
	return cmd, nil
}

// run makes one pass. After an error the child is gone.
func (c *child) run(ctx context.Context, spec pass.Spec) (pass.Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, spec.WarmTime+spec.Limit+slack, errors.New("it did not finish in time"))
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = c.cmd.Process.Kill() })()

	var result pass.Result
	err := json.NewEncoder(c.specs).Encode(spec)
	if err == nil {
		err = c.results.Decode(&result)
	}
	if err == nil {
		return result, nil
	}
	c.stop()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, fmt.Errorf("no result: %w; its log ends: %s", err, c.log.text)
}

// stop kills the process, which between passes holds nothing.
func (c *child) stop() {
	_ = c.cmd.Process.Kill() // it may have exited
	_ = c.cmd.Wait()         // which reports the kill
}

// A tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const keep = 1500
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-keep, 0):]
	return len(p), nil
}
