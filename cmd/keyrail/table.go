package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A table is rows to print in aligned columns. The first is usually the titles.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// print passes each cell through [showText].
func (t table) print(w io.Writer) error {
	var aligned bytes.Buffer
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = showText(cell)
		}
		fmt.Fprintln(columns, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	columns.Flush() // a buffer cannot fail
	_, err := aligned.WriteTo(w)
	return err
}

// showText makes others' text fit for one line of a terminal. What is not
// printable, such as a control or bidirectional character or a byte that is not
// UTF-8, is spelt as in a Go string.
func showText(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && r != utf8.RuneError {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

// showBytes makes a record's key, value or header fit for a terminal, so that no
// two are shown alike: null, a word as it is, and all else as a quoted Go string.
func showBytes(data []byte) string {
	if data == nil {
		return "null"
	}
	text := string(data)
	if quoted := strconv.Quote(text); text == "" || text == "null" || strings.Contains(text, " ") || len(quoted) != len(text)+2 {
		return quoted
	}
	return text
}

// printJSON writes v as one line, in which all that is not printable is escaped.
func printJSON(w io.Writer, v any) error {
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

// A textJSON and a binaryJSON are two fields, tagged omitzero, that are given the
// same bytes of a record. Exactly one is written, as in an export: the first as
// null or a string, or the second as base64 if the bytes are not UTF-8.
type (
	textJSON   []byte
	binaryJSON []byte
)

func (t textJSON) IsZero() bool   { return !utf8.Valid(t) }
func (b binaryJSON) IsZero() bool { return utf8.Valid(b) }

func (t textJSON) MarshalJSON() ([]byte, error) {
	if t == nil {
		return []byte("null"), nil
	}
	var line bytes.Buffer
	err := printJSON(&line, string(t))
	return line.Bytes(), err
}

// A keyJSON, embedded in a struct, adds the field key or key_base64.
type keyJSON struct {
	Key       textJSON   `json:"key,omitzero"`
	KeyBase64 binaryJSON `json:"key_base64,omitzero"`
}

func newKeyJSON(key []byte) keyJSON { return keyJSON{key, key} }
