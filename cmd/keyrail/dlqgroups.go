package main

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/keyrail/keyrail/retrytopics"
)

const (
	// anyWord stands for a word in which a group's errors differ, as --error takes it.
	anyWord = "*"
	// crowd is how many groups must be nearly alike to become one. A few are
	// likely to be different faults, and many to be one fault with a name in it.
	crowd = 8
	// maxGroups bounds the work for errors that have nothing in common.
	maxGroups = 500
)

// An errorGroup counts letters whose errors are the same but for ids and numbers.
type errorGroup struct {
	Pattern string            `json:"error"`
	Cause   retrytopics.Cause `json:"cause"`
	Letters int               `json:"letters"`
	First   time.Time         `json:"first"`
	Last    time.Time         `json:"last"`
	Example string            `json:"example"`

	parts []errorPart
}

// An errorPart is a word, or what lies between two.
type errorPart struct {
	text   string
	varies bool // so that any text matches it
}

// errorGroups sorts errors into groups as they come.
type errorGroups struct {
	groups []*errorGroup
	rest   errorGroup // what came when there were maxGroups
	parts  []errorPart
}

func (e *errorGroups) add(f retrytopics.Failure, died time.Time) {
	e.parts = splitError(e.parts[:0], f.Error)
	one := errorGroup{Cause: f.Cause, Letters: 1, First: died, Last: died, Example: f.Error, parts: e.parts}
	var near []*errorGroup
	for _, g := range e.groups {
		if differences, alike := g.compare(&one); alike && differences == 0 {
			g.absorb(&one)
			return
		} else if alike {
			near = append(near, g)
		}
	}
	switch {
	case len(near) >= crowd:
		for _, g := range append(near[1:], &one) {
			near[0].absorb(g)
		}
		e.groups = slices.DeleteFunc(e.groups, func(g *errorGroup) bool { return slices.Contains(near[1:], g) })
	case len(e.groups) < maxGroups:
		added := one
		added.parts = slices.Clone(e.parts)
		e.groups = append(e.groups, &added)
	default:
		e.rest.absorb(&one)
	}
}

// compare counts the parts that keep other out of g. They are alike if those are few.
func (g *errorGroup) compare(other *errorGroup) (differences int, alike bool) {
	if g.Cause != other.Cause || len(g.parts) != len(other.parts) {
		return 0, false
	}
	for i, part := range g.parts {
		if part.varies || part.text == other.parts[i].text {
			continue
		}
		if differences++; differences > 2 || isStatus(g.parts[:i], part.text) {
			return 0, false
		}
	}
	return differences, true
}

func (g *errorGroup) absorb(other *errorGroup) {
	for i := range g.parts {
		if g.parts[i].text != other.parts[i].text {
			g.parts[i] = errorPart{anyWord, true}
		}
	}
	if g.Letters == 0 || other.First.Before(g.First) {
		g.First, g.Example = other.First, other.Example
	}
	if other.Last.After(g.Last) {
		g.Last = other.Last
	}
	g.Letters += other.Letters
}

// sorted returns the groups, the largest first.
func (e *errorGroups) sorted() []*errorGroup {
	groups := append([]*errorGroup{}, e.groups...)
	for _, g := range groups {
		var pattern strings.Builder
		for _, part := range g.parts {
			pattern.WriteString(part.text)
		}
		g.Pattern = pattern.String()
	}
	if e.rest.Letters > 0 {
		e.rest.Pattern, groups = anyWord, append(groups, &e.rest)
	}
	slices.SortStableFunc(groups, func(a, b *errorGroup) int { return cmp.Compare(b.Letters, a.Letters) })
	return groups
}

// splitError appends the parts of text. A word with a digit varies, unless it is
// an HTTP status.
func splitError(parts []errorPart, text string) []errorPart {
	for word := true; text != ""; word = !word {
		end := strings.IndexFunc(text, func(r rune) bool { return inWord(r) != word })
		if end < 0 {
			end = len(text)
		}
		part := text[:end]
		parts, text = append(parts, errorPart{part, strings.ContainsFunc(part, unicode.IsDigit) && !isStatus(parts, part)}), text[end:]
	}
	return parts
}

// inWord takes in the marks that join the pieces of an id, an address or an amount.
func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' || r == '.' || r == '@' || r == '+'
}

func isStatus(before []errorPart, word string) bool {
	return len(word) == 3 && len(before) >= 2 &&
		slices.Contains([]string{"answered", "status", "http", "code"}, strings.ToLower(before[len(before)-2].text))
}
