package bench

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// advise says what the sweep means and, given a target rate, what to deploy.
func advise(out io.Writer, cfg Config, s sweep, knee point) {
	last := s[len(s)-1]
	figures := fmt.Sprintf("%s records/s, with a p99 of %s", formatRate(knee.rate), formatTime(knee.p99))
	stillRising := knee.concurrency == last.concurrency
	keyBound := !stillRising && knee.concurrency >= cfg.Keys
	switch {
	case stillRising:
		paragraph(out, "No knee up to concurrency %d, which gives %s. Raise --max-concurrency to look further.", knee.concurrency, figures)
	case last.overloaded():
		paragraph(out, "The knee is at concurrency %d: %s. At %d, %d of %d calls failed, the last with: %v",
			knee.concurrency, figures, last.concurrency, last.failures, last.calls, last.lastErr)
	case keyBound:
		paragraph(out, "The knee is at concurrency %d: %s. The keys are the limit, since each has one call at a time.", knee.concurrency, figures)
	default:
		paragraph(out, "The knee is at concurrency %d: %s.", knee.concurrency, figures)
	}
	if cfg.TargetRate == 0 {
		paragraph(out, "Add --target-rate to see the pods and partitions that a rate needs.")
		return
	}

	p, target := planFor(cfg.TargetRate, knee), thousands(cfg.TargetRate)
	if p.busyKeys > cfg.Keys {
		paragraph(out, "No number of pods reaches %s records/s with %s: that rate keeps %s in a call at once.",
			target, count(cfg.Keys, "key"), count(p.busyKeys, "key"))
		return
	}
	paragraph(out, "For %s records/s, with each pod at most %.0f%% busy:", target, 100*targetLoad)
	fmt.Fprintf(out, `
  pods        %s, with --concurrency %d
  partitions  %s, so that the pods can double; at least %s
  keys        %s in a call at once; one key can take %s records/s
`, thousands(p.pods), p.concurrency, thousands(p.partitions), thousands(p.pods), thousands(p.busyKeys), formatRate(1/knee.mean.Seconds()))
	paragraph(out, "Without --concurrency, at one call for each partition, it would take %s.", count(p.serialPartitions, "partition"))
	if cfg.Remote && !stillRising && !keyBound && p.pods > 1 {
		paragraph(out, "The knee may be the limit of the service, not of the worker. If so, the service has to grow with the pods.")
	}
}

// paragraph writes an empty line and then text that is wrapped to [Width]. The
// text may quote a service, so nothing in it can steer a terminal.
func paragraph(out io.Writer, format string, args ...any) {
	column := 0
	for _, word := range strings.FieldsFunc(fmt.Sprintf(format, args...), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		separator := " "
		if column == 0 || column+1+len(word) >= Width {
			separator, column = "\n", -1
		}
		fmt.Fprint(out, separator, word)
		column += 1 + len(word)
	}
	fmt.Fprintln(out)
}
