package show

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func TestBytesAreShownSafelyAndDistinctly(t *testing.T) {
	if got := Bytes(nil); got != "null" {
		t.Errorf("a null key is shown as %s", got)
	}
	for data, want := range map[string]string{
		"order-7": `order-7`, "Zoë": `Zoë`, "": `""`, "null": `"null"`, "a b": `"a b"`, `"a"`: `"\"a\""`, `a\x00`: `"a\\x00"`,
		"a\x00": `"a\x00"`, "\x1b[2J": `"\x1b[2J"`, "\xff": `"\xff"`, "\u009b": `"\u009b"`, "a\u202eb": `"a\u202eb"`,
	} {
		if got := Bytes([]byte(data)); got != want || Text(got) != got {
			t.Errorf("%q is shown as %s, and in a table as %s; want %s", data, got, Text(got), want)
		}
	}
}

func TestTablesAreAlignedAndEscaped(t *testing.T) {
	rows := Table{{"KEY", "ERROR", "NOTE"}}
	rows.Add("é", "a\tb\n\xff\x7f\u2066", "x")
	rows.Add("longer", `"quoted"`, "")
	var out strings.Builder
	want := `KEY     ERROR                 NOTE
é       a\tb\n\xff\x7f\u2066  x
longer  "quoted"
`
	if err := rows.Print(&out); err != nil || out.String() != want {
		t.Errorf("error %v, table:\n%s", err, &out)
	}
}

func TestJSONIsPrintableAndKeepsEveryByte(t *testing.T) {
	const hostile = "<é\x1b\x7f\u009b\u202e\U000e0041\n"
	for _, c := range []struct {
		key  []byte
		want string
	}{
		{nil, `{"key":null}`},
		{[]byte{}, `{"key":""}`},
		{[]byte{0xff, 0}, `{"key_base64":"/wA="}`},
		{[]byte(hostile), `{"key":"<é\u001b\u007f\u009b\u202e\udb40\udc41\n"}`},
	} {
		var out bytes.Buffer
		if err := JSON(&out, NewKeyJSON(c.key)); err != nil || out.String() != c.want+"\n" || !json.Valid(out.Bytes()) {
			t.Errorf("key %q: error %v, printed %s", c.key, err, &out)
		}
	}
}
