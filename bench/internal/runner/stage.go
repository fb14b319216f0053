package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/pass"
	"github.com/keyrail/keyrail/bench/internal/results"
	"github.com/keyrail/keyrail/bench/internal/suite"
)

const (
	// From this many partitions, side topics take longer to create than a pass takes.
	manyPartitions = 100
	// successorDelay is when a deploy's second worker starts.
	successorDelay = 1500 * time.Millisecond
)

// A stage is what the passes of one workload share.
type stage struct {
	*Runner
	workload suite.Workload
	// jvms live for all their passes, and sit idle during those of others.
	jvms map[contestants.Name]*child
	sink *http.Server
}

func (r *Runner) newStage(w suite.Workload) (*stage, error) {
	s := &stage{Runner: r, workload: w, jvms: map[contestants.Name]*child{}}
	if w.Kind == suite.Webhook {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, fmt.Errorf("start the webhook's server: %w", err)
		}
		s.sink = &http.Server{Addr: listener.Addr().String(), Handler: http.HandlerFunc(accept)}
		go func() { _ = s.sink.Serve(listener) }() // until it is closed
	}
	return s, nil
}

func accept(w http.ResponseWriter, req *http.Request) {
	if _, err := io.Copy(io.Discard, req.Body); err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
}

func (s *stage) close(ctx context.Context) error {
	for _, jvm := range s.jvms {
		jvm.stop()
	}
	if s.sink != nil {
		s.sink.Close()
	}
	return s.sweep(ctx, s.id+"-pass")
}

// measure makes one pass that counts.
func (s *stage) measure(ctx context.Context, who contestants.Name) (results.Sample, error) {
	if contestants.All[who].OnJVM() && s.jvms[who] == nil {
		if err := s.warmJVM(ctx, who); err != nil {
			return nil, err
		}
	}
	e, err := s.pass(ctx, who)
	if err != nil {
		return nil, err
	}
	return e.sample(s.workload.Metrics)
}

func (s *stage) warmJVM(ctx context.Context, who contestants.Name) error {
	jvm, err := s.startChild(who)
	if err != nil {
		return err
	}
	s.jvms[who] = jvm
	warm := time.Now().Add(time.Duration(float64(jvmWarmUp) * min(s.Scale, 1)))
	for s.workload.Kind != suite.Check && time.Now().Before(warm) {
		if _, err := s.pass(ctx, who); err != nil {
			return fmt.Errorf("warm up: %w", err)
		}
	}
	return nil
}

// pass runs a contestant in a group that has no history.
func (s *stage) pass(ctx context.Context, who contestants.Name) (_ evidence, err error) {
	s.passes++
	e := evidence{data: s.data.Set, spec: s.spec(who, fmt.Sprintf("%s-pass-%d", s.id, s.passes))}
	if e.spec.Partitions >= manyPartitions && e.spec.FailShare == 0 {
		// The group is deleted and its name used again, with its empty side topics.
		e.spec.Group = fmt.Sprintf("%s-pass-%s-%s", s.id, s.workload.Name, who)
		defer func() {
			deleted, deleteErr := s.deleteGroups(ctx, e.spec.Group)
			err = errors.Join(err, deleteErr, deleted.Error())
		}()
	}
	if !s.workload.Live() {
		e.Result, err = s.consume(ctx, who, e.spec)
		return e, err
	}

	e.spec.Topic = e.spec.Group + "-live"
	if err := s.createTopic(ctx, e.spec.Topic, e.spec.Partitions); err != nil {
		return e, err
	}
	if e.spec.UrgentEvery > 0 && who != contestants.OneTopic {
		e.spec.UrgentTopic = e.spec.Topic + ".p9"
		if err := s.createTopic(ctx, e.spec.UrgentTopic, e.spec.Partitions); err != nil {
			return e, err
		}
	}
	var (
		streaming, consuming    sync.WaitGroup
		streamErr, successorErr error
		stop                    = make(chan struct{})
	)
	streaming.Go(func() { e.sent, streamErr = s.data.Stream(ctx, e.spec, s.workload.Rate, stop) })
	if s.workload.Kind == suite.Deploy {
		consuming.Go(func() {
			time.Sleep(successorDelay)
			e.successor, successorErr = s.consume(ctx, who, e.spec)
		})
	}
	e.Result, err = s.consume(ctx, who, e.spec)
	consuming.Wait()
	close(stop)
	streaming.Wait()
	return e, errors.Join(err, successorErr, streamErr)
}

func (s *stage) spec(who contestants.Name, group string) pass.Spec {
	w, c := s.workload, contestants.All[who]
	spec := pass.Spec{
		Brokers: s.Brokers, Topic: s.data.topic, Group: group,
		Partitions: w.Data.Partitions, Backlog: s.data.backlog, ValueBytes: w.Data.ValueBytes,
		Handling: w.Handling, Window: w.WindowOf(c, s.Scale),
	}
	if s.sink != nil {
		spec.URL = "http://" + s.sink.Addr
	}
	if c.Serial && w.Live() {
		spec.Sleep = 0 // it could not keep up, and is there as the floor
	}
	if who == contestants.Keyrail {
		spec.CPUProfile, spec.MemProfile = s.CPUProfile, s.MemProfile
	}
	return spec
}

// consume gives a Go contestant a new process for each pass.
func (s *stage) consume(ctx context.Context, who contestants.Name, spec pass.Spec) (pass.Result, error) {
	if jvm := s.jvms[who]; jvm != nil {
		return jvm.run(ctx, spec)
	}
	c, err := s.startChild(who)
	if err != nil {
		return pass.Result{}, err
	}
	defer c.stop()
	return c.run(ctx, spec)
}
