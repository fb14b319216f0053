package settings

import (
	"strings"

	"github.com/spf13/pflag"
)

// longestKey bounds the work of a suggestion.
const longestKey = 64

// elsewhere has what Kafka's own clients call some settings, as [fold] gives it.
var elsewhere = map[string]string{
	"bootstrapserver": "brokers", "bootstrapservers": "brokers", "groupid": "group", "consumergroup": "group",
	"url": "webhook", "webhookurl": "webhook", "retries": "retry",
}

// suggest returns the end of a message that names the setting that typed is
// nearest to, as spell writes it, or nothing if none is near.
func (s Schema) suggest(typed string, spell func(name string) string, others ...string) string {
	if len(typed) > longestKey {
		return ""
	}
	typed = fold(typed)
	best, least := elsewhere[typed], 0
	if best == "" {
		least = 1 + max(1, len(typed)/3)
	}
	s.All.VisitAll(func(f *pflag.Flag) { others = append(others, f.Name) })
	for _, name := range others {
		if d := distance(typed, fold(name)); d < least {
			best, least = name, d
		}
	}
	if best == "" {
		return ""
	}
	return ": did you mean " + spell(best) + "?"
}

var separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// distance counts the insertions, deletions, changes and swaps that make b of a.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
