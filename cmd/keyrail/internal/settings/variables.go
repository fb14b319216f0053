package settings

import (
	"regexp"
	"slices"
	"strings"
)

const prefix = "KEYRAIL_"

// foreign matches what Kubernetes injects for a Service whose name starts with
// keyrail, and the variables of tests.
var foreign = regexp.MustCompile(`^KEYRAIL_TEST_|_(SERVICE_HOST|PORT)(_|$)`)

// Variable returns the name of a setting's variable.
func Variable(name string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// FromVariables returns the settings in environ, which is like [os.Environ]. An
// empty variable is not set, and one for a list has an item on each line.
//
// Others put variables there too, so one that is no setting gets only a warning,
// and none if it is among known.
func (s Schema) FromVariables(environ []string, known ...string) (layer Layer, warnings []string) {
	layer = Layer{}
	for _, pair := range environ {
		variable, text, _ := strings.Cut(pair, "=")
		suffix, ours := strings.CutPrefix(variable, prefix)
		// A value that was a file, as many of a Kubernetes secret were, ends its line.
		if text = strings.TrimRight(text, "\r\n"); !ours || text == "" {
			continue
		}
		name := strings.ToLower(strings.ReplaceAll(suffix, "_", "-"))
		f := s.All.Lookup(name)
		if f == nil || Variable(name) != variable {
			if !foreign.MatchString(variable) && !slices.Contains(known, variable) {
				warnings = append(warnings, variable+" is not a setting, and is ignored"+s.suggest(name, Variable))
			}
			continue
		}
		lines := []string{text}
		if isList(f) {
			lines = strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' })
		}
		setting := Setting{From: variable, source: fromVariable}
		for _, line := range lines {
			setting.items = append(setting.items, item{line, variable})
		}
		layer[name] = setting
	}
	slices.Sort(warnings)
	return layer, warnings
}
