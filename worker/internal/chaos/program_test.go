//go:build integration && unix

package chaos

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/keyrail/keyrail/worker"
)

const (
	// specVariable makes the test binary a worker process.
	specVariable = "KEYRAIL_CHAOS_WORKER"

	concurrency = 32
	// session is also the broker's setting for the server-side protocol.
	session = 6 * time.Second
)

type spec struct {
	Process      int
	Brokers      []string
	Group, Topic string
	Balancer     worker.Balancer

	Park             bool
	MaxBufferedBytes int

	Errand *errand // makes it an operator's process
}

func (s spec) command(ctx context.Context) (*exec.Cmd, error) {
	text, err := json.Marshal(s)
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), specVariable+"="+string(text))
	return cmd, err
}

// An instant is a reading of the monotonic clock that all processes share.
type instant int64

func now() instant {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts); err != nil {
		panic(err)
	}
	return instant(ts.Nano())
}

type eventKind uint8

const (
	callStarted eventKind = iota
	callEnded
	callCancelled
	recovering // the worker is asking where a partition's logs end
)

// An event is what a worker process tells the test. Each is one write to a
// pipe, made before the worker can act on it, so that kill -9 hides none.
type event struct {
	At        instant
	Offset    int64
	Call      uint32 // numbers the process's calls
	Checksum  uint32
	Partition int32
	Attempt   uint8
	Replays   uint8
	Kind      eventKind
}

func tell(e event) {
	e.At = now()
	if err := binary.Write(os.Stdout, binary.NativeEndian, &e); err != nil {
		panic(err)
	}
}

// A witness is a worker process's handler, and a hook of its clients.
type witness struct{ calls atomic.Uint32 }

func (w *witness) Handle(ctx context.Context, r *worker.Record) error {
	id, p := w.calls.Add(1), plan(r.Value[0])
	tell(event{
		Kind: callStarted, Call: id, Partition: r.Partition, Offset: r.Offset,
		Attempt: uint8(r.Attempt), Replays: uint8(r.Replays), Checksum: checksum(r.Key, r.Value),
	})
	if errors.Is(sleep(ctx, p.duration()), context.Canceled) {
		tell(event{Kind: callCancelled, Call: id})
		return ctx.Err()
	}
	tell(event{Kind: callEnded, Call: id})
	return p.outcomeOf(r.Offset, r.Replays, r.Attempt)
}

func (*witness) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.ListOffsets.Int16() {
		tell(event{Kind: recovering})
	}
}

// runProgram is a worker process. Each line of its input sets its link's state.
func runProgram(text string) error {
	var s spec
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	if s.Errand != nil {
		return s.Errand.run(s)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	network, handler := newLink(), new(witness)
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			network.set(linkState(lines.Text()))
		}
		os.Exit(1) // the test is gone
	}()
	w, err := worker.New(worker.Config{
		Brokers:          s.Brokers,
		Group:            s.Group,
		Balancer:         s.Balancer,
		SessionTimeout:   session,
		MaxBufferedBytes: s.MaxBufferedBytes,
		Logger:           slog.New(slog.NewTextHandler(os.Stderr, nil)).With("process", s.Process),
		ClientOptions:    []kgo.Opt{kgo.Dialer(network.dial), kgo.WithHooks(handler)},
		Routes:           []worker.Route{{Topic: s.Topic, Handler: handler, Concurrency: concurrency, Retry: schedule, Park: s.Park}},
	})
	if err != nil {
		return err
	}
	return w.Run(ctx)
}
