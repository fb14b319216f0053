// Package jsonl is the form in which keyrail produce reads records and keyrail
// export writes them: one JSON object on each line. docs/cli.md lists its fields.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/keyrail/keyrail/worker/publish"
)

// A byte of a record takes at most this many in a line, as in \u0001.
const longestEscape = 6

// A Reader reads records one line at a time.
type Reader struct {
	lines   *bufio.Scanner
	line    int
	first   int
	maxLine int
}

// NewReader returns a reader that starts at line number first, counted from 1,
// and refuses a line that is too long to hold a record of maxRecordBytes.
func NewReader(in io.Reader, first, maxRecordBytes int) *Reader {
	r := &Reader{first: first, maxLine: longestEscape*maxRecordBytes + 4096}
	r.lines = bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	r.lines.Buffer(nil, r.maxLine)
	return r
}

// Line returns the number of the line that Read last returned, or failed on.
func (r *Reader) Line() int { return r.line }

// Read returns the next record, without a topic, or [io.EOF]. It passes over
// blank lines.
func (r *Reader) Read() (publish.Record, error) {
	for {
		r.line++
		more := r.lines.Scan()
		// After an error, a scanner still hands out the part of a line that it has.
		switch err := r.lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			return publish.Record{}, fmt.Errorf("it is over %d bytes: put each record on a line of its own, or raise --max-record-bytes", r.maxLine)
		case err != nil:
			return publish.Record{}, err
		case !more:
			return publish.Record{}, io.EOF
		}
		if text := bytes.TrimSpace(r.lines.Bytes()); len(text) > 0 && r.line >= r.first {
			return parse(text)
		}
	}
}
