// Package pass is one contestant's run through one workload, as the child
// process sees it: what is asked, the handler, and what is measured.
//
// The JVM peers mirror it in jvm/pass.
package pass

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// A Spec asks a child for one pass.
type Spec struct {
	Brokers    []string `json:"brokers"`
	Topic      string   `json:"topic"`
	Group      string   `json:"group"`
	Partitions int      `json:"partitions"`
	// Backlog is the number of records in each partition, or nil if they are
	// produced during the pass.
	Backlog    []int64 `json:"backlog"`
	ValueBytes int     `json:"valueBytes"`
	// UrgentTopic, if set, has the urgent records.
	UrgentTopic string `json:"urgentTopic"`
	// URL is where the handler posts, if it does.
	URL string `json:"url"`

	Handling
	Window

	CPUProfile string `json:"cpuProfile"`
	MemProfile string `json:"memProfile"`
}

// Handling says how records are handled.
type Handling struct {
	// Concurrency is the most calls at once; zero is the contestant's default.
	Concurrency int           `json:"concurrency"`
	Sleep       time.Duration `json:"sleep"`
	// FailShare is the share of records whose first call fails. A retry always
	// succeeds.
	FailShare float64 `json:"failShare"`
	// RetryDelay is the exact wait before a retry. Zero means keyrail's default
	// schedule, and for the peers its first delay.
	RetryDelay time.Duration `json:"retryDelay"`
	// BatchSize, if set, is the most records in a call, for a contestant that has
	// batches. Sleep is then the time of a whole batch.
	BatchSize int `json:"batchSize"`
	// Delay is how long after it was sent a record is due: by its own header if
	// Scheduled is set, and otherwise by the route's setting.
	Delay     time.Duration `json:"delay"`
	Scheduled bool          `json:"scheduled"`
	// UrgentEvery, if set, makes one record in this many urgent.
	UrgentEvery int64 `json:"urgentEvery"`
	// LogCalls asks for [Result.Calls].
	LogCalls bool `json:"logCalls"`
}

// Urgent reports whether a record is urgent.
func (h Handling) Urgent(record int64) bool { return h.UrgentEvery > 0 && record%h.UrgentEvery == 0 }

// PeerRetryDelay is how long a peer waits before a retry.
func (h Handling) PeerRetryDelay() time.Duration {
	if h.RetryDelay == 0 {
		return time.Second
	}
	return h.RetryDelay
}

// A Window is the part of a pass that is measured. It opens when WarmRecords
// have finished or WarmTime after the first did, whichever is sooner, and
// closes at the backlog's last record or after Limit.
type Window struct {
	WarmRecords int64         `json:"warmRecords"`
	WarmTime    time.Duration `json:"warmTime"`
	Limit       time.Duration `json:"limit"`
	// Idle opens the window WarmTime after the last record, for all of Limit.
	Idle bool `json:"idle"`
}

// A Reading is the child's running totals at one moment.
type Reading struct {
	Time     int64         `json:"time"` // Unix nanoseconds
	CPU      time.Duration `json:"cpu"`  // user and system
	Allocs   uint64        `json:"allocs"`
	Finished int64         `json:"finished"`
	Sleeps   int64         `json:"sleeps"`
	Slept    time.Duration `json:"slept"`
}

// A Result is a child's answer to a [Spec].
type Result struct {
	Open    Reading `json:"open"`
	Close   Reading `json:"close"`
	PeakRSS int64   `json:"peakRSS"` // bytes, over the life of the process
	// Calls are all that were made, also outside the window.
	Calls []Call `json:"calls"`
}

// A Call is one call of the handler. Its times are Unix nanoseconds.
type Call struct {
	Record  int64 `json:"record"` // the record's number in its data set
	Attempt int   `json:"attempt"`
	Start   int64 `json:"start"`
	End     int64 `json:"end"`
	Failed  bool  `json:"failed"`
}

// A Consumer reads spec's topic and hands each record to h. When ctx ends it
// leaves its group and returns nil.
type Consumer func(ctx context.Context, spec Spec, h *Handler) error

// Serve answers each JSON [Spec] on in with a JSON [Result] on out.
func Serve(ctx context.Context, in io.Reader, out io.Writer, consume Consumer) error {
	specs, results := json.NewDecoder(in), json.NewEncoder(out)
	for {
		var spec Spec
		if err := specs.Decode(&spec); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read a spec: %w", err)
		}
		result, err := Run(ctx, spec, consume)
		if err != nil {
			return err
		}
		if err := results.Encode(result); err != nil {
			return fmt.Errorf("write a result: %w", err)
		}
	}
}
