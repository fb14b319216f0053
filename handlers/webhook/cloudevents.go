package webhook

import (
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/keyrail/keyrail/worker"
)

const (
	attributePrefix = "Ce-"
	eventTimeLayout = "2006-01-02T15:04:05.000Z"
)

// addEvent takes r from CloudEvents' Kafka binding to its HTTP binding, and
// returns the content type that r declares, if any.
func (h *sizedHeader) addEvent(r *worker.Record, id string) (contentType string) {
	contentType = declaredType(r)
	h.size += len(contentType)
	if r.Value != nil && strings.HasPrefix(strings.ToLower(contentType), "application/cloudevents") {
		return contentType // structured mode: the value has the attributes
	}
	// Of headers with one key the last counts, as in Record.Header.
	for _, own := range slices.Backward(r.Headers) {
		name, ok := strings.CutPrefix(own.Key, "ce_")
		if ok && isAttributeName(name) && name != "datacontenttype" {
			h.offerAttribute(name, string(own.Value))
		}
	}
	// An event that its producer gave no time is not given one.
	if h.Get(attributePrefix+"Specversion") == "" && r.Timestamp.UnixMilli() > 0 && r.Timestamp.UTC().Year() <= 9999 {
		h.offerAttribute("time", r.Timestamp.UTC().Format(eventTimeLayout))
	}
	h.offerAttribute("specversion", "1.0")
	h.offerAttribute("id", id)
	h.offerAttribute("source", "/topics/"+r.Topic)
	h.offerAttribute("type", "keyrail.record")
	return contentType
}

// offerAttribute sets an attribute that has no value yet.
func (h *sizedHeader) offerAttribute(name, value string) {
	name = http.CanonicalHeaderKey(attributePrefix + name)
	if value != "" && h.Header[name] == nil {
		h.add(name, percentEncode(value, func(i int) bool { return value[i] == ' ' || value[i] == '"' }))
	}
}

func isAttributeName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}

func declaredType(r *worker.Record) string {
	for _, key := range [...]string{"content-type", "ce_datacontenttype"} {
		if value, ok := r.Header(key); ok && isMediaType(string(value)) {
			return string(value)
		}
	}
	return ""
}

func isMediaType(s string) bool {
	base, _, err := mime.ParseMediaType(s)
	return err == nil && strings.Contains(base, "/") && isHeaderValue(s)
}
