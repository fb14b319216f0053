package jsonl

import (
	"encoding/json"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
)

// A Writer writes records so that a [Reader] gives back their key, value and
// headers byte for byte.
type Writer struct {
	encoder   *json.Encoder
	positions bool
}

// NewWriter returns a writer that, with positions, also says where each record was.
func NewWriter(out io.Writer, positions bool) *Writer {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return &Writer{encoder, positions}
}

type line struct {
	*position
	pair
	Headers []pair `json:"headers,omitempty"`
	ID      text   `json:"id,omitzero"`
}

type position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Timestamp int64  `json:"timestamp"`
}

type pair struct {
	Key         text   `json:"key,omitzero"`
	KeyBase64   []byte `json:"key_base64,omitempty"`
	Value       text   `json:"value,omitzero"`
	ValueBase64 []byte `json:"value_base64,omitempty"`
}

// A text is a field that is absent if it is nil, and null if it points to nil.
type text **string

func newPair(key, value []byte) (p pair) {
	p.Key, p.KeyBase64 = textOrBinary(key)
	p.Value, p.ValueBase64 = textOrBinary(value)
	return p
}

func textOrBinary(data []byte) (text, []byte) {
	switch {
	case data == nil:
		return new(*string), nil
	case utf8.Valid(data):
		return new(new(string(data))), nil
	}
	return nil, data
}

// Write writes r as one line.
func (w *Writer) Write(r *kgo.Record) error {
	l := line{pair: newPair(r.Key, r.Value)}
	if w.positions {
		l.position = &position{r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli()}
	}
	for _, h := range r.Headers {
		l.Headers = append(l.Headers, newPair(append([]byte{}, h.Key...), h.Value))
	}
	// A null id keeps the record from gaining a header when it is produced.
	if !slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == retrytopics.ID }) {
		l.ID = new(*string)
	}
	return w.encoder.Encode(l)
}
