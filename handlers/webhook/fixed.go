package webhook

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var (
	headerNamePattern = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

	reservedHeaders = []string{
		"User-Agent", "Webhook-Id", "Webhook-Timestamp", "Webhook-Signature", "Traceparent", "Tracestate",
		"Host", "Content-Length", "Transfer-Encoding", "Trailer", "Te", "Connection", "Proxy-Connection", "Keep-Alive", "Upgrade", "Expect",
	}
)

// fixedHeader checks the user's headers and returns them in canonical form. Its
// errors quote no value, nor a malformed name, which may have run into its value.
func (h *Handler) fixedHeader(given http.Header) (http.Header, error) {
	fixed := http.Header{}
	for _, raw := range slices.Sorted(maps.Keys(given)) {
		name := http.CanonicalHeaderKey(raw)
		switch {
		case !headerNamePattern.MatchString(name):
			return nil, errors.New("the name of a webhook header is empty or malformed: use letters, digits and '-', as in X-Api-Key")
		case name == "Content-Type":
			return nil, errors.New("the webhook header Content-Type is set by keyrail: give it as the webhook's content type")
		case h.sets(name):
			return nil, fmt.Errorf("the webhook header %s is set by keyrail or by HTTP itself: remove it", name)
		}
		for _, value := range given[raw] {
			if value = strings.TrimSpace(value); !isHeaderValue(value) {
				return nil, fmt.Errorf("the value of the webhook header %s has a line break, a control character or one outside ASCII: remove or encode it", name)
			}
			fixed.Add(name, value)
		}
	}
	return fixed, nil
}

// sets reports whether a canonical name is not the user's to set.
func (h *Handler) sets(name string) bool {
	return slices.Contains(reservedHeaders, name) || strings.HasPrefix(name, "Keyrail-") ||
		h.cloudEvents && strings.HasPrefix(name, attributePrefix) ||
		slices.ContainsFunc(h.tracing.propagator.Fields(), func(field string) bool { return strings.EqualFold(field, name) })
}

func isHeaderValue(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' && r != '\t' || r > '~' })
}
