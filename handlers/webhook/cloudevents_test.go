package webhook_test

import (
	"bytes"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/handlers/webhook"
	"github.com/keyrail/keyrail/worker"
)

func headers(pairs ...string) (all []worker.Header) {
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, worker.Header{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return all
}

func TestCloudEvents(t *testing.T) {
	t.Parallel()
	type fields = map[string]string
	madeUp := func(more fields) fields {
		all := fields{
			"Ce-Specversion": "1.0", "Ce-Id": "orders:3:42:1700000000123", "Ce-Source": "/topics/orders", "Ce-Type": "keyrail.record",
			"Ce-Time": "2023-11-14T22:13:20.123Z",
		}
		maps.Copy(all, more)
		return all
	}
	post, body := receiverFor(t, webhook.Config{CloudEvents: true}), []byte(`{"a":1}`)
	for name, c := range map[string]struct {
		value   []byte
		headers []worker.Header
		want    fields
	}{
		"plain":     {body, nil, madeUp(fields{"Content-Type": "application/json"})},
		"tombstone": {nil, headers("content-type", "application/cloudevents+json"), madeUp(nil)},
		"binary": {
			body,
			headers("ce_specversion", "1.0", "ce_id", "0", "ce_id", "7", "ce_source", "/shop", "ce_type", "paid",
				"ce_subject", "Euro € 😀", "ce_note", `"1%,2"`+"\r\n", "content-type", "application/avro; v=2"),
			fields{
				"Ce-Specversion": "1.0", "Ce-Id": "7", "Ce-Source": "/shop", "Ce-Type": "paid", "Content-Type": "application/avro; v=2",
				"Ce-Subject": "Euro%20%E2%82%AC%20%F0%9F%98%80", "Ce-Note": "%221%25,2%22%0D%0A",
			},
		},
		"some attributes": {
			body, headers("ce_type", "paid", "ce_id", "", "ce_datacontenttype", "text/plain"),
			madeUp(fields{"Ce-Type": "paid", "Content-Type": "text/plain"}),
		},
		"structured": {
			body, headers("content-type", "Application/CloudEvents+json; charset=UTF-8", "ce_id", "7"),
			fields{"Content-Type": "Application/CloudEvents+json; charset=UTF-8"},
		},
		"malformed": {
			body, headers("ce_", "1", "ce_a b", "1", "ce_x\r\nCookie", "1", "content-type", "text/plain;\r\n a=1"),
			madeUp(fields{"Content-Type": "application/json"}),
		},
	} {
		req := post(t.Context(), t, &worker.Record{
			Topic: "orders", Partition: 3, Offset: 42, Timestamp: time.UnixMilli(1700000000123), Value: c.value, Headers: c.headers,
		})
		got := fields{}
		for key, values := range req.Header {
			if strings.HasPrefix(key, "Ce-") || key == "Content-Type" {
				got[key] = strings.Join(values, "|")
			}
		}
		if !maps.Equal(got, c.want) || !bytes.Equal(req.body, c.value) {
			t.Errorf("%s: got %q with\n%v, want\n%v", name, req.body, got, c.want)
		}
	}
}

func TestAttributesCountTowardsTheHeaderLimit(t *testing.T) {
	t.Parallel()
	s := startServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	r := &worker.Record{Headers: headers("ce_subject", strings.Repeat("s", 600<<10))}
	if err := newHandler(t, webhook.Config{URL: s.URL, CloudEvents: true}).Handle(t.Context(), r); outcome(err) != "permanent" {
		t.Errorf("got %s (%v), want permanent", outcome(err), err)
	}
}
