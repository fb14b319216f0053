package settings

import (
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

const hidden = "(hidden)"

var secretName = regexp.MustCompile(`(^|-)(password|secret|token|header|extension|param)s?$`)

// IsSecret goes by the last word of the flag's name, so that a new secret is
// hidden without being listed anywhere. Such a flag's errors must not quote a value.
func IsSecret(f *pflag.Flag) bool { return secretName.MatchString(f.Name) }

// Show returns the flag's value, or each value of a list, without secrets. Of a
// secret mapping it keeps the names, and of a URL the host and path.
func Show(f *pflag.Flag) (values []string, list bool) {
	values = []string{}
	for _, text := range texts(f) {
		end := strings.IndexAny(text, "=:")
		switch {
		case text == "" || !IsSecret(f):
			text = HideURL(text)
		case isMapping(f) && end >= 0:
			text = text[:end] + "=" + hidden
		default:
			text = hidden
		}
		values = append(values, text)
	}
	return values, isList(f)
}

// HideURL hides the user, password and query of a URL in text, or the query of a
// path. It does not parse them, since a parser takes part of a password that lacks
// its percent-encoding for a host or a path.
func HideURL(text string) string {
	if path, _, ok := strings.Cut(text, "?"); ok && strings.HasPrefix(text, "/") {
		return path + "?" + hidden
	}
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok {
		return text
	}
	at, query := strings.LastIndexByte(rest, '@'), strings.IndexAny(rest, "?#")
	if query >= 0 && query < at {
		return scheme + "://" + hidden
	}
	if query >= 0 {
		rest = rest[:query+1] + hidden
	}
	if at >= 0 {
		rest = hidden + rest[at:]
	}
	return scheme + "://" + rest
}
