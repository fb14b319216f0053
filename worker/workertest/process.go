package workertest

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/worker/internal/link"
)

// A process is one run of a worker.
type process struct {
	link        *link.Link
	stop        context.CancelFunc
	killed      context.Context // once it ends, so do the calls' contexts
	cancelCalls context.CancelFunc
	done        chan struct{}
	err         error // what Run returned, once done is closed
}

// A processLog takes a process's log until it is killed.
type processLog struct {
	process *process
	history *history
}

func (l processLog) Write(line []byte) (int, error) {
	if l.process.killed.Err() == nil {
		l.history.addLog(string(line))
	}
	return len(line), nil
}

// slowCommits makes each transaction take time. On the fake clock, a crash right
// after a call then always comes before that call's checkpoint.
type slowCommits struct{}

func (slowCommits) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.TxnOffsetCommit.Int16() {
		time.Sleep(time.Millisecond)
	}
}
