package main

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestBytesAreShownSafelyAndDistinctly(t *testing.T) {
	if got := showBytes(nil); got != "null" {
		t.Errorf("a null key is shown as %s", got)
	}
	for data, want := range map[string]string{
		"order-7": `order-7`, "Zoë": `Zoë`, "": `""`, "null": `"null"`, "a b": `"a b"`, `"a"`: `"\"a\""`, `a\x00`: `"a\\x00"`,
		"a\x00": `"a\x00"`, "\x1b[2J": `"\x1b[2J"`, "\xff": `"\xff"`, "\u009b": `"\u009b"`, "a\u202eb": `"a\u202eb"`,
	} {
		if got := showBytes([]byte(data)); got != want || showText(got) != got {
			t.Errorf("%q is shown as %s, and in a table as %s; want %s", data, got, showText(got), want)
		}
	}
}

func TestTablesAreAlignedAndEscaped(t *testing.T) {
	rows := table{{"KEY", "ERROR", "NOTE"}}
	rows.add("é", "a\tb\n\xff\x7f\u2066", "x")
	rows.add("longer", `"quoted"`, "")
	var out strings.Builder
	want := `KEY     ERROR                 NOTE
é       a\tb\n\xff\x7f\u2066  x
longer  "quoted"
`
	if err := rows.print(&out); err != nil || out.String() != want {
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
		if err := printJSON(&out, newKeyJSON(c.key)); err != nil || out.String() != c.want+"\n" || !json.Valid(out.Bytes()) {
			t.Errorf("key %q: error %v, printed %s", c.key, err, &out)
		}
	}
}

func TestAPrintedKeyFlagNamesTheSameKey(t *testing.T) {
	for _, key := range []string{"order-7", "", "--yes", "it's $(echo x) `echo y` *;", "a\nb", "\x00\xff"} {
		words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+keyFlag([]byte(key))).Output()
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		cmd := &cobra.Command{}
		addKeyFlags(cmd, &got, "")
		if err := cmd.ParseFlags(strings.Split(string(words), "\n")[:2]); err != nil || got == nil || string(got) != key {
			t.Errorf("%s gives key %q and error %v", keyFlag([]byte(key)), got, err)
		}
	}
}
