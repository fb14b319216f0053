package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/keyrail/keyrail/retrytopics"
)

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

func (c choice[T]) Type() string {
	var names []string
	for _, o := range c.options {
		names = append(names, o.name)
	}
	return strings.Join(names, "|")
}

// A scheduleFlag is a flag that takes retry delays, or "none".
type scheduleFlag struct{ schedule *retrytopics.Schedule }

func (f scheduleFlag) Set(text string) error {
	const cure = "list delays with their units, such as 500ms,30s,5m,1h, or say none"
	fields := splitList(text)
	if len(fields) == 0 {
		return fmt.Errorf("no delays: %s", cure)
	}
	if len(fields) == 1 && strings.EqualFold(fields[0], "none") {
		fields = nil
	}
	var delays []time.Duration
	for _, field := range fields {
		d, err := time.ParseDuration(field)
		if err != nil {
			return fmt.Errorf("%q is not a delay: %s", field, cure)
		}
		delays = append(delays, d)
	}
	*f.schedule = retrytopics.List(delays...)
	return f.schedule.Validate()
}

func (f scheduleFlag) String() string {
	var delays []string
	for n := 1; ; n++ {
		d, ok := f.schedule.Delay(n)
		if !ok {
			return cmp.Or(strings.Join(delays, ","), "none")
		}
		delays = append(delays, strings.Replace(d.String(), "m0s", "m", 1))
	}
}

func (scheduleFlag) Type() string { return "delays" }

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
	}
	return nil
}

func (f listFlag) String() string { return strings.Join(*f.values, ",") }
func (f listFlag) Type() string   { return f.kind }

// A priorityFlag is a flag that takes topics' levels, at once or by being repeated.
type priorityFlag map[string]int

func (f *priorityFlag) Set(text string) error {
	if *f == nil {
		*f = priorityFlag{}
	}
	for _, pair := range splitList(text) {
		topic, number, _ := strings.Cut(pair, "=")
		level, err := strconv.Atoi(number)
		if err != nil || level < 0 || level > 9 {
			return errors.New("use TOPIC=LEVEL, with a level from 0 to 9, the most urgent")
		}
		(*f)[topic] = level
	}
	return nil
}

func (*priorityFlag) String() string { return "" } // it has no default to show
func (*priorityFlag) Type() string   { return "TOPIC=LEVEL" }

// A filterFlag is a flag that takes a value for a header each time it is given.
type filterFlag map[string][]string

func (f *filterFlag) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" {
		return errors.New("use HEADER=VALUE, such as kind=sms")
	}
	if *f == nil {
		*f = filterFlag{}
	}
	(*f)[name] = append((*f)[name], value)
	return nil
}

func (*filterFlag) String() string { return "" } // it has no default to show
func (*filterFlag) Type() string   { return "HEADER=VALUE" }

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func checkHostPort(addr string) error {
	_, port, splitErr := net.SplitHostPort(addr)
	if _, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil {
		return fmt.Errorf("%q is not HOST:PORT", addr)
	}
	return nil
}
