package main

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
)

// A quantity is a flag that takes a number, perhaps with a unit. It leaves ranges
// to the library, but refuses a zero that the library would take for the default.
type quantity[T comparable] struct {
	value     *T
	byDefault T
	kind      string
	parse     func(string) (T, error)
	format    func(T) string
}

func (q quantity[T]) reset() quantity[T] {
	*q.value = q.byDefault
	return q
}

func (q quantity[T]) Set(text string) error {
	var zero T
	v, err := q.parse(strings.TrimSpace(text))
	if err != nil {
		return err
	}
	if v == zero && q.byDefault != zero {
		return errors.New("use more than zero, such as " + q.format(q.byDefault))
	}
	*q.value = v
	return nil
}

func (q quantity[T]) String() string { return q.format(*q.value) }
func (q quantity[T]) Type() string   { return q.kind }

func newCount(value *int, byDefault int) quantity[int] {
	return quantity[int]{value, byDefault, "number", parseCount, strconv.Itoa}.reset()
}

func newSize(value *int, byDefault int) quantity[int] {
	return quantity[int]{value, byDefault, "size", parseSize, formatSize}.reset()
}

func newSpan(value *time.Duration, byDefault time.Duration) quantity[time.Duration] {
	return quantity[time.Duration]{value, byDefault, "time", parseSpan, formatSpan}.reset()
}

// parseCount reads 010 as ten, where pflag's own numbers are octal.
func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	if err != nil || n < 0 {
		return 0, errors.New("use a whole number that is not negative, such as 1000")
	}
	return n, nil
}

var sizeUnits = map[string]int{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
	"ki": 1 << 10, "kib": 1 << 10, "mi": 1 << 20, "mib": 1 << 20, "gi": 1 << 30, "gib": 1 << 30,
}

func parseSize(text string) (int, error) {
	name := strings.TrimLeft(text, "0123456789_")
	n, err := parseCount(strings.TrimSuffix(text, name))
	unit := sizeUnits[strings.ToLower(strings.TrimSpace(name))]
	if err != nil || unit == 0 || n > math.MaxInt/unit {
		return 0, errors.New("use whole bytes, KiB, MiB or GiB, such as 64MiB")
	}
	return n * unit, nil
}

func formatSize(n int) string {
	for _, name := range []string{"GiB", "MiB", "KiB"} {
		if unit := sizeUnits[strings.ToLower(name)]; n != 0 && n%unit == 0 {
			return strconv.Itoa(n/unit) + name
		}
	}
	return strconv.Itoa(n)
}

const oneDay = 24 * time.Hour

// Five digits of days cannot overflow.
var wholeDays = regexp.MustCompile(`^\d{1,5}d$`)

// parseSpan is [time.ParseDuration] with whole days too.
func parseSpan(text string) (time.Duration, error) {
	if wholeDays.MatchString(text) {
		days, err := strconv.Atoi(strings.TrimSuffix(text, "d"))
		return time.Duration(days) * oneDay, err
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("use a time with its unit and no sign, such as 500ms, 30s, 5m, 1h or 7d")
	}
	return d, nil
}

func formatSpan(d time.Duration) string {
	switch {
	case d == 0:
		return "0"
	case d%oneDay == 0:
		return strconv.Itoa(int(d/oneDay)) + "d"
	}
	return show.Duration(d)
}
