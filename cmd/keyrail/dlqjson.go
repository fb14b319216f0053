package main

import (
	"time"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

type letterJSON struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	show.KeyJSON
	Timestamp    int64             `json:"timestamp"`
	State        string            `json:"state"`
	Died         time.Time         `json:"died"`
	FirstFailure time.Time         `json:"first_failure"`
	Attempts     int               `json:"attempts"`
	Replays      int               `json:"replays"`
	Cause        retrytopics.Cause `json:"cause"`
	Error        string            `json:"error"`
	DLQOffset    int64             `json:"dlq_offset"`
	ValueBytes   int               `json:"value_bytes"`
	*valueJSON
	Headers []headerJSON `json:"headers,omitempty"`
}

type valueJSON struct {
	Value       show.TextJSON   `json:"value,omitzero"`
	ValueBase64 show.BinaryJSON `json:"value_base64,omitzero"`
}

type headerJSON struct {
	show.KeyJSON
	*valueJSON
}

func newLetterJSON(l admin.Letter) letterJSON {
	f := l.Failure
	return letterJSON{
		Partition: l.Origin.Partition, Offset: l.Origin.Offset, KeyJSON: show.NewKeyJSON(l.Record.Key), Timestamp: l.Origin.Timestamp,
		State: letterStates[l.Resolved], Died: l.Record.Timestamp.UTC(), FirstFailure: f.First, Attempts: f.Attempts, Replays: f.Replays,
		Cause: f.Cause, Error: f.Error, DLQOffset: l.Record.Offset, ValueBytes: len(l.Record.Value),
	}
}
