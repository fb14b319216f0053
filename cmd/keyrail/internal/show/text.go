package show

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text makes others' text fit for one line of a terminal. What is not
// printable, such as a control or bidirectional character or a byte that is not
// UTF-8, is spelt as in a Go string.
func Text(text string) string {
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

// Bytes makes a record's key, value or header fit for a terminal, so that no
// two are shown alike: null, a word as it is, and all else as a quoted Go string.
func Bytes(data []byte) string {
	if data == nil {
		return "null"
	}
	text := string(data)
	if quoted := strconv.Quote(text); text == "" || text == "null" || strings.Contains(text, " ") || len(quoted) != len(text)+2 {
		return quoted
	}
	return text
}

// OneLine keeps text from breaking a line or steering a terminal.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// Line prints a line that may hold others' text.
func Line(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, Text(fmt.Sprintf(format, args...)))
}

// Count returns a count with its noun, which ends like "key" or like "retry".
func Count[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "ry"):
		noun = strings.TrimSuffix(noun, "y") + "ie"
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun + "s"
}

// Clip shortens text for a table's cell.
func Clip(text string, most int) string {
	for at := range text {
		if most--; most < 0 {
			return text[:at] + "..."
		}
	}
	return text
}
