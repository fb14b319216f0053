package webhook

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keyrail/keyrail/worker"
)

const (
	ownHeaderPrefix = "Keyrail-Header-"
	nullMark        = ";null"

	// maxHeaderBytes is the most generous default among common servers. Past
	// it a request can only be refused, and a proxy may report that as a 502.
	maxHeaderBytes = http.DefaultMaxHeaderBytes
)

var errHeadersTooLarge = fmt.Errorf("webhook: the record's key and headers need more than %d bytes of HTTP headers", maxHeaderBytes)

// requestHeader returns the HTTP headers for r. Whatever r holds, it reaches
// only the values of our own headers, and the names under ownHeaderPrefix and
// attributePrefix.
func (h *Handler) requestHeader(r *worker.Record) (http.Header, error) {
	id := r.ID()
	header := sizedHeader{size: len(id), Header: http.Header{
		"Keyrail-Id":        {escape(id)},
		"Keyrail-Topic":     {r.Topic},
		"Keyrail-Partition": {strconv.Itoa(int(r.Partition))},
		"Keyrail-Offset":    {strconv.FormatInt(r.Offset, 10)},
		"Keyrail-Timestamp": {strconv.FormatInt(r.Timestamp.UnixMilli(), 10)},
		"Keyrail-Attempt":   {strconv.Itoa(r.Attempt)},
	}}
	if r.Replays > 0 {
		header.Set("Keyrail-Replays", strconv.Itoa(r.Replays))
	}
	header.addKeyAndHeaders(r)
	var declared string
	if h.cloudEvents && !header.tooLarge() {
		declared = header.addEvent(r, id)
	}
	if header.tooLarge() {
		return nil, errHeadersTooLarge
	}
	switch {
	case r.Value == nil:
		header.Set("Keyrail-Tombstone", "true")
	case declared != "":
		header.Set("Content-Type", declared)
	case h.contentType != "":
		header.Set("Content-Type", h.contentType)
	case json.Valid(r.Value):
		header.Set("Content-Type", "application/json")
	default:
		header.Set("Content-Type", "application/octet-stream")
	}
	if h.signer != nil {
		h.signer.sign(header.Header, messageID(r.Topic, id), time.Now(), r.Value)
	}
	return header.Header, nil
}

// A sizedHeader counts the bytes that a record's contents add to it.
type sizedHeader struct {
	http.Header
	size int
}

func (h *sizedHeader) add(name, value string) {
	h.Add(name, value)
	h.size += len(name) + len(": \r\n") + len(value)
}

func (h *sizedHeader) tooLarge() bool { return h.size > maxHeaderBytes }

// addKeyAndHeaders puts each of r's headers under a name that is easy to look
// up and that proxies let through. Such a name loses case, punctuation and the
// order among headers, so Keyrail-Headers lists the exact keys, in order.
func (h *sizedHeader) addKeyAndHeaders(r *worker.Record) {
	if r.Key != nil {
		h.add("Keyrail-Key", escape(string(r.Key)))
	}
	var keys []string
	for _, own := range r.Headers {
		key := strings.ReplaceAll(escape(own.Key), ";", "%3B")
		if own.Value == nil {
			key += nullMark
		} else {
			h.add(ownHeaderPrefix+fold(own.Key), escape(string(own.Value)))
		}
		keys = append(keys, key)
		if h.size += len(key) + len(","); h.tooLarge() {
			return
		}
	}
	if keys != nil {
		h.Set("Keyrail-Headers", strings.Join(keys, ","))
	}
}

// escape percent-encodes the bytes that an HTTP header cannot carry, the
// spaces that HTTP would trim, and the comma with which it joins values.
func escape(s string) string {
	return percentEncode(s, func(i int) bool { return s[i] == ',' || s[i] == ' ' && (i == 0 || i == len(s)-1) })
}

// percentEncode encodes '%', all but printable ASCII, and the bytes at the
// indexes that also picks.
func percentEncode(s string, also func(i int) bool) string {
	const hex = "0123456789ABCDEF"
	var b []byte
	copied := 0
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '%' || also(i) {
			b = append(append(slices.Grow(b, len(s)-copied+2), s[copied:i]...), '%', hex[c>>4], hex[c&0xf])
			copied = i + 1
		}
	}
	if b == nil {
		return s
	}
	return string(b) + s[copied:]
}

// fold replaces each byte of key that is not an ASCII letter or digit with '-'.
func fold(key string) string {
	b := []byte(key)
	for i, c := range b {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') {
			b[i] = '-'
		}
	}
	return string(b)
}
