package main

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/settings"
)

// newFlagSet returns a set that keeps its flags in the order in which they are added.
func newFlagSet() *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.SortFlags = false
	return f
}

// A choice is a flag that takes one of a few names. The first is its default.
type choice[T comparable] struct {
	value   *T
	options []option[T]
}

type option[T comparable] struct {
	name  string
	value T
}

func newChoice[T comparable](value *T, options []option[T]) choice[T] {
	*value = options[0].value
	return choice[T]{value, options}
}

func (c choice[T]) Set(text string) error {
	for _, o := range c.options {
		if strings.EqualFold(o.name, text) {
			*c.value = o.value
			return nil
		}
	}
	return fmt.Errorf("use one of %s", strings.ReplaceAll(c.Type(), "|", ", "))
}

func (c choice[T]) String() string {
	return c.options[slices.IndexFunc(c.options, func(o option[T]) bool { return o.value == *c.value })].name
}

func (c choice[T]) Type() string { return strings.Join(c.names(), "|") }

func (c choice[T]) names() []string {
	var names []string
	for _, o := range c.options {
		names = append(names, o.name)
	}
	return names
}

// A listFlag is a flag that takes several values, at once or by being repeated.
type listFlag struct {
	values *[]string
	kind   string
	check  func(string) error
}

func (f listFlag) Set(text string) error {
	for _, value := range splitList(text) {
		if err := f.check(value); err != nil {
			return err
		}
		if !slices.Contains(*f.values, value) {
			*f.values = append(*f.values, value)
		}
		if len(*f.values) > settings.MaxItems {
			return fmt.Errorf("use at most %d values", settings.MaxItems)
		}
	}
	return nil
}

func (f listFlag) String() string { return strings.Join(*f.values, ",") }
func (f listFlag) Type() string   { return f.kind }

func (f listFlag) Append(text string) error { return f.Set(text) }
func (f listFlag) GetSlice() []string       { return *f.values }

func (f listFlag) Replace(texts []string) error {
	*f.values = nil
	return f.Set(strings.Join(texts, ","))
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func checkHostPort(addr string) error {
	_, port, splitErr := net.SplitHostPort(addr)
	if _, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil {
		return fmt.Errorf("%q is not HOST:PORT", settings.HideURL(addr))
	}
	return nil
}

// addPartitionFlag adds --partition, whose help gives byDefault for what its absence means.
func addPartitionFlag(f *pflag.FlagSet, partitions *[]int32, byDefault, usage string) {
	f.Int32SliceVarP(partitions, "partition", "p", nil, usage)
	f.Lookup("partition").DefValue = byDefault
}
