// Package settings gives flags their values from variables and from a YAML file.
//
// A setting is defined once, as a flag. Its key is the flag's name, and its
// variable is that name in upper snake case after KEYRAIL_. A flag that is a
// [pflag.SliceValue] takes a list, and one whose usage calls its value
// `NAME=VALUE`, or the like, takes a mapping too.
package settings

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// MaxItems is the most values that a list may have.
const MaxItems = 1000

// A Schema is the settings that there are.
type Schema struct {
	// All has each setting. Route has those that may differ between routes.
	All, Route *pflag.FlagSet
}

// A Layer is the settings of one source, by name.
type Layer map[string]Setting

// A Setting is a value as it was written, and where.
type Setting struct {
	// From is such as "--retry", "KEYRAIL_RETRY" or "keyrail.yaml:7".
	From string

	source source
	items  []item // none, unless in a list, leaves the flag at its default
	list   bool
}

type source int

const (
	fromFlag source = iota
	fromVariable
	fromFile
)

// An item is a value, or one value of a list.
type item struct{ text, from string }

// FromFlags returns the flags that the command line gave. Their values must be
// able to parse what they print.
func FromFlags(flags *pflag.FlagSet) Layer {
	layer := Layer{}
	flags.Visit(func(f *pflag.Flag) {
		s := Setting{From: "--" + f.Name, source: fromFlag, list: isList(f)}
		for _, text := range texts(f) {
			s.items = append(s.items, item{text, s.From})
		}
		layer[f.Name] = s
	})
	return layer
}

// Merge returns each setting from the first of the layers that has it. Lists are
// not joined.
func Merge(layers ...Layer) Layer {
	merged := Layer{}
	for _, layer := range slices.Backward(layers) {
		maps.Copy(merged, layer)
	}
	return merged
}

// Apply gives l's values to those of the flags that have not been given one.
func (l Layer) Apply(flags *pflag.FlagSet) error {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		if f := flags.Lookup(name); f != nil && !f.Changed {
			if err := l[name].apply(f); err != nil {
				return explained{err}
			}
		}
	}
	return nil
}

func (s Setting) apply(f *pflag.Flag) error {
	f.Changed = s.list || len(s.items) > 0
	if len(s.items) > MaxItems {
		return fmt.Errorf("%s has %d values: use at most %d", s.subject(f.Name, s.From), len(s.items), MaxItems)
	}
	set := f.Value.Set
	if list, ok := f.Value.(pflag.SliceValue); ok && s.list {
		if err := list.Replace(nil); err != nil {
			return fmt.Errorf("%s: %w", s.subject(f.Name, s.From), err)
		}
		set = list.Append
	}
	for _, it := range s.items {
		text := it.text
		if f.Value.Type() == "bool" {
			text = spellBool(text)
		}
		err := set(text)
		if cure, ok := cures[f.Value.Type()]; ok && err != nil {
			err = errors.New(cure)
		}
		switch subject := s.subject(f.Name, it.from); {
		case err != nil && IsSecret(f):
			return fmt.Errorf("%s is not valid: %w", subject, err)
		case err != nil:
			return fmt.Errorf("%s is %.100q: %w", subject, HideURL(it.text), err)
		}
	}
	return nil
}

// cures take the place of strconv's errors, which pflag's own types pass on.
var cures = map[string]string{
	"bool":    "use true or false",
	"int":     "use a whole number",
	"float64": "use a number, such as 0.5",
}

// spellBool takes the words that YAML 1.1 has for true and false.
func spellBool(text string) string {
	switch text = strings.ToLower(text); text {
	case "yes", "on":
		return "true"
	case "no", "off":
		return "false"
	}
	return text
}

// subject returns the words with which a message about the setting starts.
func (s Setting) subject(name, from string) string {
	if s.source == fromFile {
		return from + ": " + name
	}
	return from
}

// An explained error already says where its settings came from.
type explained struct{ error }

func (e explained) Unwrap() error { return e.error }

var mention = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|--[a-z][a-z0-9-]*`)

// Explain rewrites an error that speaks of flags, so that it names the variables
// and lines from which l gave them their values. It does so once: a later call
// returns its result as it is.
func (l Layer) Explain(err error) error {
	if _, done := errors.AsType[explained](err); done || err == nil {
		return err
	}
	text := err.Error()
	var notes []string
	seen := map[string]bool{}
	for _, flag := range mention.FindAllString(text, -1) {
		name := strings.TrimPrefix(flag, "--")
		s, ok := l[name]
		if !ok || s.source == fromFlag || seen[name] {
			continue
		}
		if rest, starts := strings.CutPrefix(text, flag); starts && len(seen) == 0 && !strings.HasPrefix(rest, "-") {
			text = s.subject(name, s.From) + rest
		} else {
			notes = append(notes, flag+" is from "+s.From)
		}
		seen[name] = true
	}
	if notes != nil {
		text += " (" + strings.Join(notes, "; ") + ")"
	}
	return explained{errors.New(text)}
}

func isList(f *pflag.Flag) bool {
	_, ok := f.Value.(pflag.SliceValue)
	return ok
}

func isMapping(f *pflag.Flag) bool {
	kind, _ := pflag.UnquoteUsage(f)
	return isList(f) && strings.Contains(kind, "=")
}

func texts(f *pflag.Flag) []string {
	if list, ok := f.Value.(pflag.SliceValue); ok {
		return list.GetSlice()
	}
	return []string{f.Value.String()}
}
