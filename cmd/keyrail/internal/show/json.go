package show

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON writes v as one line, in which all that is not printable is escaped.
func JSON(w io.Writer, v any) error {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// The encoder lets DEL, C1 and bidirectional controls through. Only its strings can hold them.
	line := make([]byte, 0, plain.Len())
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsPrint(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err := w.Write(line)
	return err
}

// A TextJSON and a [BinaryJSON] are two fields, tagged omitzero, that are given the
// same bytes of a record. Exactly one is written, as in an export.
type TextJSON []byte

// A BinaryJSON is written as base64, in place of its [TextJSON].
type BinaryJSON []byte

// IsZero leaves out bytes that are not UTF-8.
func (t TextJSON) IsZero() bool { return !utf8.Valid(t) }

// IsZero leaves out bytes that are UTF-8.
func (b BinaryJSON) IsZero() bool { return utf8.Valid(b) }

// MarshalJSON writes null or a string.
func (t TextJSON) MarshalJSON() ([]byte, error) {
	if t == nil {
		return []byte("null"), nil
	}
	var line bytes.Buffer
	err := JSON(&line, string(t))
	return line.Bytes(), err
}

// A KeyJSON adds the field key or key_base64 to a struct that embeds it.
type KeyJSON struct {
	Key       TextJSON   `json:"key,omitzero"`
	KeyBase64 BinaryJSON `json:"key_base64,omitzero"`
}

// NewKeyJSON returns the field for key.
func NewKeyJSON(key []byte) KeyJSON { return KeyJSON{key, key} }
