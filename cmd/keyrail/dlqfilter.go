package main

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/retrytopics/admin"
)

// A letterFilter is the flags that select dead letters. An empty value is refused
// wherever it would select them all, as from a shell variable that is not set.
type letterFilter struct {
	since, until time.Time
	key          []byte
	phrases      []string // in lower case, to be found in the error in this order
	partitions   []int32
	offsets      []offsetRange
	limit        int
}

// An offsetRange includes both its ends.
type offsetRange struct{ first, last int64 }

func (f *letterFilter) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Func("since", "only letters that died at or after this `time`: RFC 3339, or how long ago, such as 90m or 2d", setMoment(&f.since))
	flags.Func("until", "only letters that died before this `time`", setMoment(&f.until))
	addKeyFlags(cmd, &f.key, "only letters with this `key`")
	flags.Func("error", "only letters whose error has this `text`, in any case; * stands for anything", f.setError)
	addPartitionFlag(flags, &f.partitions, "all", "only these partitions: `numbers` separated by commas")
	flags.Func("offset", "only these `offsets` of the source topic, such as 17,40-49; needs --partition", f.addOffsets)
	flags.Func("limit", "at most this `number` of letters", func(text string) (err error) {
		if f.limit, err = strconv.Atoi(text); err != nil || f.limit < 1 {
			return errors.New("use a whole number from 1 up")
		}
		return nil
	})
}

func (f *letterFilter) setError(text string) error {
	if f.phrases != nil {
		return errors.New("give it once, with * between the parts that an error must have")
	}
	if f.phrases = strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == '*' }); text == "" {
		return errors.New("it is empty: give a part of the error, or leave the flag out")
	}
	return nil
}

func (f *letterFilter) addOffsets(text string) error {
	for field := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(field), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 64)
		last, lastErr := strconv.ParseInt(to, 10, 64)
		if firstErr != nil || lastErr != nil || first > last {
			return errors.New("use offsets and ranges from low to high, such as 17,40-49")
		}
		f.offsets = append(f.offsets, offsetRange{first, last})
	}
	return nil
}

func (f *letterFilter) check() error {
	switch {
	case !f.until.IsZero() && !f.since.Before(f.until):
		return errors.New("--since is not before --until: swap them")
	case f.offsets != nil && len(f.partitions) != 1:
		return errors.New("--offset needs one --partition, since each partition has its own offsets")
	}
	return nil
}

// matches applies all but the partitions and the limit.
func (f *letterFilter) matches(l admin.Letter) bool {
	switch died := l.Record.Timestamp; {
	case died.Before(f.since), !f.until.IsZero() && !died.Before(f.until):
		return false
	case f.key != nil && (l.Record.Key == nil || !bytes.Equal(f.key, l.Record.Key)):
		return false
	case f.offsets != nil && !slices.ContainsFunc(f.offsets, func(r offsetRange) bool { return r.first <= l.Origin.Offset && l.Origin.Offset <= r.last }):
		return false
	case f.phrases == nil:
		return true
	}
	rest, found := strings.ToLower(l.Failure.Error), true
	for i := 0; found && i < len(f.phrases); i++ {
		_, rest, found = strings.Cut(rest, f.phrases[i])
	}
	return found
}

// describeNone says that nothing was selected.
func (f *letterFilter) describeNone(resolvedToo bool) string {
	letters := "No unresolved dead letters"
	if resolvedToo {
		letters = "No dead letters"
	}
	if f.since.IsZero() && f.until.IsZero() && f.key == nil && f.phrases == nil && f.partitions == nil {
		return letters + "."
	}
	return letters + " match."
}
