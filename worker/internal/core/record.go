package core

import (
	"slices"

	"github.com/keyrail/keyrail/retrytopics"
)

// A Record is a record of some log, without its topic and partition.
type Record struct {
	Offset    int64
	Timestamp int64 // Unix milliseconds
	Key       []byte
	Value     []byte
	Headers   []retrytopics.Header
	Due       int64 // Unix milliseconds, once it is delayed, scheduled or deferred
}

const (
	// Roughly what a record and a header cost in memory beyond their bytes.
	recordOverhead = 256
	headerOverhead = 40
	// The most that a header's two lengths take on the wire.
	headerFraming = 10
)

func (r *Record) payload() int {
	n := len(r.Key) + len(r.Value)
	for i := range r.Headers {
		n += len(r.Headers[i].Key) + len(r.Headers[i].Value)
	}
	return n
}

func (r *Record) memory() int { return r.payload() + recordOverhead + len(r.Headers)*headerOverhead }

// WireSize returns at least what r's key, value and headers take in a batch.
func (r *Record) WireSize() int { return r.payload() + len(r.Headers)*headerFraming }

// Detach gives r bytes of its own, so that it stops keeping a whole fetch
// buffer alive. Null stays null and empty stays empty.
func (r *Record) Detach() {
	buf := make([]byte, 0, r.payload())
	own := func(b []byte) []byte {
		if b == nil {
			return nil
		}
		buf = append(buf, b...)
		return buf[len(buf)-len(b) : len(buf) : len(buf)]
	}
	r.Key, r.Value = own(r.Key), own(r.Value)
	r.Headers = slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = own(r.Headers[i].Value)
	}
}

// A Read asks for the committed records of a log from an offset on. None is
// needed at or past To.
type Read struct {
	Log      Log
	From, To int64
}

// A Run answers a Read with all the data records from its From up to Next.
// The partition uses the Records slice until it asks to read that log again.
type Run struct {
	Records []Record
	Next    int64
	Bytes   int // the memory that any one of the records keeps alive
}

// An input is the unread part of a log's last run.
type input struct {
	records []Record
	next    int64
}

func (in *input) empty() bool { return len(in.records) == 0 }

// position returns the offset of the next record, or where the next run starts.
func (in *input) position() int64 {
	if in.empty() {
		return in.next
	}
	return in.records[0].Offset
}
