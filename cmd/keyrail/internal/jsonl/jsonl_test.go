package jsonl

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker/publish"
)

func read(text string) (publish.Record, error) {
	return NewReader(strings.NewReader(text), 1, 1000).Read()
}

func TestGoodLines(t *testing.T) {
	v, due := []byte("v"), time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)
	for text, want := range map[string]publish.Record{
		`{"key": "k\n", "value": "\ud83d\ude00\ufffd"}`:              {Key: []byte("k\n"), Value: []byte("😀\ufffd")},
		`{"key": "", "value": null}`:                                 {Key: []byte{}},
		`{"key": 12345678901234567890, "value": {"a": 1.10}}`:        {Key: []byte("12345678901234567890"), Value: []byte(`{"a": 1.10}`)},
		`{"key_base64": "AAE=", "value_base64": "/w"}`:               {Key: []byte{0, 1}, Value: []byte{255}},
		`{"key_base64": null, "value_base64": ""}`:                   {Value: []byte{}},
		`{"value": "v", "headers": {"b": "v", "a": null}}`:           {Value: v, Headers: []publish.Header{{Key: "b", Value: v}, {Key: "a"}}},
		`{"value": "v", "headers": {"keyrail-id": "v"}}`:             {Value: v, Headers: []publish.Header{{Key: "keyrail-id", Value: v}}, Verbatim: true},
		`{"value": "v", "id": "e1", "delay": "90s"}`:                 {Value: v, ID: "e1", Delay: 90 * time.Second},
		`{"value": "v", "id": null, "headers": null}`:                {Value: v, Verbatim: true},
		`{"value": "v", "deliver_at": "2030-01-31 10:00:00+01:00"}`:  {Value: v, DeliverAt: due},
		`{"value": "v", "deliver_at": "2030-01-31T09:00:00.0+0000"}`: {Value: v, DeliverAt: due},
		`{"value": "v", "deliver_at": "2030-01-31 09:00:00+00"}`:     {Value: v, DeliverAt: due},
		`{"value": "v", "deliver_at": 1896080400000}`:                {Value: v, DeliverAt: due},
		"\ufeff\r\n  {\"value\": \"v\"} \r\n":                        {Value: v},
	} {
		got, err := read(text)
		if got.DeliverAt = got.DeliverAt.UTC(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
}

func TestBadLines(t *testing.T) {
	for text, want := range map[string]string{
		`k:v`:                                                       "not a JSON object",
		`[{"value": "v"}]`:                                          "jq -c '.[]'",
		"{\n\"value\": \"v\"}":                                      "one whole object on each line",
		`{"value": "v"} {"value": "w"}`:                             "one whole object on each line",
		`{"key": "k"}`:                                              "no value",
		`{"key": "k", "vaule": "v"}`:                                `"vaule": there is no such field`,
		`{"value": "v", "value_base64": "AA=="}`:                    "value twice",
		`{"value_base64": "a b"}`:                                   "not a base64 string",
		"{\"value\": \"caf\xe9\"}":                                  "not UTF-8",
		`{"value": "\udce9"}`:                                       "surrogate",
		`{"value": "v", "id": ""}`:                                  "it is empty",
		`{"value": "v", "headers": ["a", "b"]}`:                     `"headers": write`,
		`{"value": "v", "headers": [{"value":1}]}`:                  "header 1: it has no key",
		`{"value": "v", "delay": 30}`:                               "with its unit",
		`{"value": "v", "deliver_at": 1896080400}`:                  "Unix milliseconds",
		`{"value": "v", "deliver_at": "2030-01-31T09:00:00"}`:       "with a zone",
		`{"value": "v", "deliver_at": 1896080400000, "delay":"1s"}`: "keep one",
		`{"value": "` + strings.Repeat("v", 20_000) + `"}`:          "--max-record-bytes",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gives %v, want %q", text, err, want)
		}
	}
}

func TestAReadErrorIsNotTheEnd(t *testing.T) {
	broken := errors.New("broken disk")
	r := NewReader(io.MultiReader(strings.NewReader("{\"value\": 1}\n\n{\"val"), iotest.ErrReader(broken)), 1, 1000)
	if _, err := r.Read(); err != nil {
		t.Fatal(err)
	}
	if _, err := r.Read(); !errors.Is(err, broken) || r.Line() != 3 {
		t.Errorf("got %v on line %d", err, r.Line())
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add([]byte("k"), []byte("<\"\\\n\x00\u2028\ufffd\\ufffd>"), "h", uint8(0))
	f.Add([]byte{0xff}, []byte{0xed, 0xa0, 0x80}, "\xfe", uint8(0))
	f.Add([]byte{}, []byte{}, "", uint8(1))
	f.Add([]byte{}, []byte{}, "keyrail-id", uint8(6))
	f.Fuzz(func(t *testing.T, key, value []byte, name string, flags uint8) {
		if flags&1 != 0 {
			key = nil
		}
		if flags&2 != 0 {
			value = nil
		}
		in := &kgo.Record{Key: key, Value: value, Headers: []kgo.RecordHeader{{Key: name, Value: value}, {Key: name, Value: key}}}
		var line bytes.Buffer
		if err := NewWriter(&line, flags&4 != 0).Write(in); err != nil {
			t.Fatal(err)
		}
		got, err := NewReader(bytes.NewReader(line.Bytes()), 1, line.Len()).Read()
		want := publish.Record{Key: key, Value: value, Headers: []publish.Header{{Key: name, Value: value}, {Key: name, Value: key}}, Verbatim: true}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v", &line, got, err)
		}
	})
}
