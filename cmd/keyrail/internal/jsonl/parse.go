package jsonl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/publish"
)

const (
	example = `{"key": "order-1", "value": "text"}`
	fields  = "key, key_base64, value, value_base64, headers, id, deliver_at and delay"
	// A number below this is a time before 1973 in milliseconds, and far more
	// likely to be in seconds.
	leastUnixMilli = 100_000_000_000
)

// A member is one field of an object. Decoding into a struct would hide a field
// that is repeated, and into a map would lose the order of headers.
type member struct {
	name  string
	value json.RawMessage
}

func (m member) null() bool { return m.value[0] == 'n' }

// parse returns a record that shares no memory with line.
func parse(line []byte) (r publish.Record, err error) {
	switch {
	case !utf8.Valid(line):
		return r, errors.New("it is not UTF-8: save the file as UTF-8, and put binary data in key_base64 or value_base64")
	case line[0] == '[':
		return r, errors.New("it starts a JSON array: put one object on each line, as jq -c '.[]' does")
	case line[0] != '{':
		return r, fmt.Errorf("it is not a JSON object: write %s", example)
	case !json.Valid(line):
		return r, fmt.Errorf("it is not valid JSON (%w): put one whole object on each line, as jq -c does", json.Unmarshal(line, new(json.RawMessage)))
	}
	members, err := split(line)
	if err != nil {
		return r, err
	}
	var omitID bool
	err = readPair(members, &r.Key, &r.Value, func(m member) (err error) {
		switch m.name {
		case "headers":
			r.Headers, err = parseHeaders(m)
		case "id":
			var id []byte
			if id, err = parseBytes(m.value); err == nil && id != nil && len(id) == 0 {
				err = errors.New("it is empty: leave it out to get a new one")
			}
			r.ID, omitID = string(id), id == nil
		case "deliver_at":
			r.DeliverAt, err = parseTime(m)
		case "delay":
			r.Delay, err = parseDelay(m)
		case "topic", "partition", "offset", "timestamp": // where it was exported from
		default:
			err = fmt.Errorf("there is no such field: use %s, and put your own data inside value", fields)
		}
		return err
	})
	if err == nil && r.Delay != 0 && !r.DeliverAt.IsZero() {
		err = errors.New("it has both deliver_at and delay: keep one")
	}
	r.Verbatim = omitID || slices.ContainsFunc(r.Headers, func(h publish.Header) bool { return h.Key == retrytopics.ID })
	return r, err
}

// readPair reads the key and value of a record or a header, and passes any
// other member to other.
func readPair(members []member, key, value *[]byte, other func(member) error) error {
	seen := make(map[string]bool)
	for _, m := range members {
		name, parser := m.name, parseBytes
		if name == "key_base64" || name == "value_base64" {
			name, parser = strings.TrimSuffix(name, "_base64"), parseBase64
		}
		var err error
		switch {
		case seen[name]:
			return fmt.Errorf("it gives %s twice: keep one", name)
		case name == "key":
			*key, err = parser(m.value)
		case name == "value":
			*value, err = parser(m.value)
		default:
			err = other(m)
		}
		if err != nil {
			return fmt.Errorf("%.40q: %w", m.name, err)
		}
		seen[name] = true
	}
	if !seen["value"] {
		// In a compacted topic, a null that nobody meant would delete the key.
		return errors.New(`it has no value: add one, or "value": null for none`)
	}
	return nil
}

// split takes apart a valid JSON object.
func split(object []byte) ([]member, error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	var members []member
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		m := member{name: name.(string)}
		if err := decoder.Decode(&m.value); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return members, nil
}

// parseBytes returns nil for null, the text of a string, and any other JSON as
// it was written.
func parseBytes(raw json.RawMessage) ([]byte, error) {
	switch {
	case raw[0] == 'n':
		return nil, nil
	case raw[0] != '"':
		return raw, nil
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1], nil
	}
	var text string
	if err := json.Unmarshal(raw, &text); err != nil {
		return nil, err
	}
	// The decoder turns half of a surrogate pair into U+FFFD without an error.
	const replacement = string(utf8.RuneError)
	if n := strings.Count(text, replacement); n > 0 &&
		n > bytes.Count(raw, []byte(replacement))+bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`)) {
		return nil, errors.New("it has half of a surrogate pair, which UTF-8 cannot hold: put binary data in key_base64 or value_base64")
	}
	return []byte(text), nil
}

func parseBase64(raw json.RawMessage) (data []byte, err error) {
	var text *string
	if err = json.Unmarshal(raw, &text); err == nil && text != nil {
		data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(*text, "=\r\n"))
	}
	if err != nil {
		return nil, errors.New("it is not a base64 string: use the standard alphabet, with + and /")
	}
	return data, nil
}

func parseHeaders(m member) (headers []publish.Header, err error) {
	if m.value[0] == '{' {
		members, err := split(m.value)
		if err != nil {
			return nil, err
		}
		for _, h := range members {
			value, err := parseBytes(h.value)
			if err != nil {
				return nil, fmt.Errorf("%.40q: %w", h.name, err)
			}
			headers = append(headers, publish.Header{Key: h.name, Value: value})
		}
		return headers, nil
	}
	errShape := errors.New(`write {"name": "text"} or [{"key": "name", "value": "text"}]`)
	var list []json.RawMessage
	if json.Unmarshal(m.value, &list) != nil {
		return nil, errShape
	}
	for i, item := range list {
		if item[0] != '{' {
			return nil, errShape
		}
		var key, value []byte
		members, err := split(item)
		if err == nil {
			err = readPair(members, &key, &value, func(member) error { return errShape })
		}
		if err == nil && key == nil {
			err = errors.New("it has no key: add one")
		}
		if err != nil {
			return nil, fmt.Errorf("header %d: %w", i+1, err)
		}
		headers = append(headers, publish.Header{Key: string(key), Value: value})
	}
	return headers, nil
}

func parseTime(m member) (time.Time, error) {
	text, err := parseBytes(m.value)
	if err != nil || m.null() {
		return time.Time{}, err
	}
	if ms, err := strconv.ParseInt(string(text), 10, 64); err == nil && ms >= leastUnixMilli && ms < 1000*leastUnixMilli {
		return time.UnixMilli(ms), nil
	}
	// Databases print a space for the T, and they and strftime shorten the zone.
	stamp := strings.Replace(strings.ToUpper(string(text)), " ", "T", 1)
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if at, err := time.Parse("2006-01-02T15:04:05"+zone, stamp); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time: use RFC 3339 with a zone, such as 2030-01-31T09:00:00Z, or Unix milliseconds", text)
}

func parseDelay(m member) (time.Duration, error) {
	text, err := parseBytes(m.value)
	if err != nil || m.null() {
		return 0, err
	}
	delay, err := time.ParseDuration(string(text))
	if err != nil || delay < 0 {
		return 0, fmt.Errorf(`%.40q is not a delay: use a time with its unit, such as "90s" or "1h30m"`, text)
	}
	return delay, nil
}
