package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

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
// only the values of fixed headers and the names under ownHeaderPrefix.
func requestHeader(ctx context.Context, r *worker.Record) (http.Header, error) {
	h := http.Header{
		"User-Agent":        {"keyrail"},
		"Keyrail-Id":        {r.ID()},
		"Keyrail-Topic":     {r.Topic},
		"Keyrail-Partition": {strconv.Itoa(int(r.Partition))},
		"Keyrail-Offset":    {strconv.FormatInt(r.Offset, 10)},
		"Keyrail-Timestamp": {strconv.FormatInt(r.Timestamp.UnixMilli(), 10)},
		"Keyrail-Attempt":   {strconv.Itoa(r.Attempt)},
	}
	switch {
	case r.Value == nil:
		h.Set("Keyrail-Tombstone", "true")
	case json.Valid(r.Value):
		h.Set("Content-Type", "application/json")
	default:
		h.Set("Content-Type", "application/octet-stream")
	}
	if err := addKeyAndHeaders(h, r); err != nil {
		return nil, err
	}
	addTraceContext(ctx, h, r)
	return h, nil
}

// addKeyAndHeaders puts each of r's headers under a name that is easy to look
// up and that proxies let through. Such a name loses case, punctuation and the
// order among headers, so Keyrail-Headers lists the exact keys, in order.
func addKeyAndHeaders(h http.Header, r *worker.Record) error {
	size := 0
	add := func(name, value string) {
		h.Add(name, value)
		size += len(name) + len(": \r\n") + len(value)
	}
	if r.Key != nil {
		add("Keyrail-Key", escape(string(r.Key)))
	}
	var keys []string
	for _, own := range r.Headers {
		key := strings.ReplaceAll(escape(own.Key), ";", "%3B")
		if own.Value == nil {
			key += nullMark
		} else {
			add(ownHeaderPrefix+fold(own.Key), escape(string(own.Value)))
		}
		keys = append(keys, key)
		if size += len(key) + len(","); size > maxHeaderBytes {
			break
		}
	}
	if size > maxHeaderBytes {
		return errHeadersTooLarge
	}
	if keys != nil {
		h.Set("Keyrail-Headers", strings.Join(keys, ","))
	}
	return nil
}

// escape percent-encodes the bytes that an HTTP header cannot carry, the
// spaces that HTTP would trim, and the comma with which it joins values.
func escape(s string) string {
	const hex = "0123456789ABCDEF"
	var b strings.Builder
	b.Grow(len(s))
	for i := range len(s) {
		c := s[i]
		trimmed := c == ' ' && (i == 0 || i == len(s)-1)
		if c < ' ' || c > '~' || c == '%' || c == ',' || trimmed {
			b.Write([]byte{'%', hex[c>>4], hex[c&0xf]})
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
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

// addTraceContext passes on the active span or, without one, the record's.
// Parsing the record's and writing it afresh lets only a valid one through.
func addTraceContext(ctx context.Context, h http.Header, r *worker.Record) {
	var w3c propagation.TraceContext
	if !trace.SpanContextFromContext(ctx).IsValid() {
		parent, ok := r.Header("traceparent")
		if !ok {
			return
		}
		state, _ := r.Header("tracestate")
		ctx = w3c.Extract(ctx, propagation.MapCarrier{"traceparent": string(parent), "tracestate": string(state)})
	}
	w3c.Inject(ctx, propagation.HeaderCarrier(h))
}
