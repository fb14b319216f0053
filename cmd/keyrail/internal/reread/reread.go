// Package reread follows small text files that are replaced while the program
// runs, such as the keys of a mounted Kubernetes secret.
package reread

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes is several times a bundle of all the public root certificates.
const maxBytes = 4 << 20

// A Value is what some files say. It is safe for concurrent use.
type Value[T any] struct {
	paths []string
	parse func(texts []string) (T, error)
	log   *slog.Logger

	mu        sync.Mutex
	texts     []string // that value was made from
	value     T
	complaint string // the last one, so that each is logged once
}

// Open reads the files and gives parse their texts, without any byte-order
// mark. The errors of parse must not quote a text. log may be nil.
func Open[T any](log *slog.Logger, parse func(texts []string) (T, error), paths ...string) (*Value[T], error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	v := &Value[T]{paths: paths, parse: parse, log: log}
	if _, err := v.refresh(); err != nil {
		return nil, err
	}
	return v, nil
}

// Get reads the files again. While they are missing or half-written it returns
// the last good value, and logs why.
func (v *Value[T]) Get() T {
	v.mu.Lock()
	defer v.mu.Unlock()
	changed, err := v.refresh()
	switch {
	case err == nil:
		v.complaint = ""
		if changed {
			v.log.Info("read a changed file", "file", strings.Join(v.paths, ","))
		}
	case err.Error() != v.complaint:
		v.complaint = err.Error()
		v.log.Warn("cannot use a changed file; keeping what it held before", "error", err)
	}
	return v.value
}

func (v *Value[T]) refresh() (changed bool, err error) {
	texts := slices.Clone(v.texts)
	if texts == nil {
		texts = make([]string, len(v.paths))
	}
	for i, path := range v.paths {
		// A pipe, as from a shell's <(command), has its text only once.
		if info, err := os.Stat(path); v.texts != nil && err == nil && !info.Mode().IsRegular() {
			continue
		}
		if texts[i], err = read(path); err != nil {
			return false, err
		}
	}
	if slices.Equal(texts, v.texts) {
		return false, nil
	}
	value, err := v.parse(texts)
	if err != nil {
		return false, fmt.Errorf("%s: %w", strings.Join(slices.Compact(slices.Clone(v.paths)), " and "), err)
	}
	v.texts, v.value = texts, value
	return true, nil
}

func read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if len(text) > maxBytes {
		return "", fmt.Errorf("%s is larger than %d MiB: check the file's name", path, maxBytes>>20)
	}
	return string(text), err
}

// Secret follows a file that holds one line. Its line break and blank lines are
// no part of the secret, and spaces in the line are.
func Secret(log *slog.Logger, path string) (*Value[string], error) {
	return Open(log, func(texts []string) (string, error) {
		lines := strings.FieldsFunc(texts[0], func(r rune) bool { return r == '\r' || r == '\n' })
		switch lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" }); {
		case len(lines) == 0:
			return "", errors.New("the file is empty: put the secret in it")
		case len(lines) > 1 || strings.ContainsRune(lines[0], 0):
			return "", errors.New("the file is not one line of text: put only the secret in it")
		}
		return lines[0], nil
	}, path)
}
