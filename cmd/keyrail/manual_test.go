package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^```.*?^```$")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
	linkTarget  = regexp.MustCompile(`\]\(([^)]+)\)`)
	// A command starts a line, a code span or a stage of a pipe, and ends with any of them.
	commandLine = regexp.MustCompile("(?m)(?:^|`|[$|] |/)keyrail ([a-z](?:[^`|&#\n\\\\]|\\\\\n)*)")
)

func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no manual: %v", err)
	}
	return append(pages, "../../README.md", "../../CHANGELOG.md", "../../bench/README.md")
}

func readPage(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func readProse(t *testing.T, page string) string {
	t.Helper()
	return fencedCode.ReplaceAllString(readPage(t, page), "")
}

// anchors names the headings of prose as GitHub does.
func anchors(prose string) []string {
	var names []string
	for _, h := range heading.FindAllStringSubmatch(prose, -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
	}
	return names
}

func TestManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		for _, link := range linkTarget.FindAllStringSubmatch(readProse(t, page), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link[1], "#")
			path := page
			if file != "" {
				path = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			} else if anchor != "" && !slices.Contains(anchors(readProse(t, path)), anchor) {
				t.Errorf("%s links to %s, which is no heading", page, link[1])
			}
		}
	}
}

func TestManualIsListedInTheReadme(t *testing.T) {
	t.Parallel()
	_, contents, _ := strings.Cut(readProse(t, "../../README.md"), "## Manual")
	for _, page := range manualPages(t) {
		if name := strings.TrimPrefix(page, "../../"); strings.HasPrefix(name, "docs/") && !strings.Contains(contents, "("+name+")") {
			t.Errorf("the README's table lacks %s", name)
		}
	}
}

func TestManualsCommandsHaveTheirFlags(t *testing.T) {
	t.Parallel()
	root, checked := newRootCommand(), 0
	for _, page := range manualPages(t) {
		for _, line := range commandLine.FindAllStringSubmatch(readPage(t, page), -1) {
			words := strings.Fields(line[1])
			cmd, _, _ := root.Find(words) // prose that starts with the name finds the root, and has no flags
			for _, word := range words {
				flag, ok := strings.CutPrefix(word, "--")
				if !ok {
					continue
				}
				checked++
				if name, _, _ := strings.Cut(flag, "="); cmd.Flag(name) == nil {
					t.Errorf("%s: %q has no flag --%s: %s", page, cmd.CommandPath(), name, line[1])
				}
			}
		}
	}
	if checked == 0 {
		t.Error("found no command with a flag in the manual")
	}
}
