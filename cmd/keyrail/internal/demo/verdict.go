package demo

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// judge checks the history of a run of so many events, and writes the verdict.
// cut is why the run ended before all had finished, or nil.
func (h *history) judge(out io.Writer, events int, cut error) error {
	totals := h.ledger.Totals()
	handled, lastFailure := 0, ""
	for _, m := range h.moments {
		switch {
		case m.handled():
			handled++
		case m.err != nil && !errors.Is(m.err, context.Canceled):
			lastFailure = safeText(m.err)
		}
	}

	switch {
	case handled == 0 && errors.Is(cut, errServiceDown):
		fmt.Fprintf(out, "\nNo call succeeded, so the worker took your service to be down. It stopped calling\n"+
			"and only probed; the events wait in Kafka until a probe succeeds.\n")
		fallthrough
	case handled == 0 && lastFailure != "":
		return fmt.Errorf("no call succeeded (%d made, %d dead-lettered); the last failure: %s: check that the service runs at that URL and answers a POST with 2xx",
			totals.Calls, totals.DeadLetters, lastFailure)
	case totals.Failures == 0 && totals.Calls > 0:
		fmt.Fprintf(out, "\nNo call failed, so no key had to wait. Answer some events with 500 to see one\n"+
			"go through the retry and hold topics.\n")
	}

	fmt.Fprintf(out, "\nChecked against the handler's %d calls and the dead-letter topic:\n\n", totals.Calls)
	broken := h.check(out, cut == nil)
	switch {
	case broken > 0:
		return fmt.Errorf("FAILED: %d of the checks found a broken promise; this is a bug in keyrail: please report it with the output above", broken)
	case cut != nil && lastFailure != "":
		return fmt.Errorf("%w with %d of %d events finished; the last failure: %s: cure that, or raise --time-limit",
			cut, totals.Finished, events, lastFailure)
	case cut != nil:
		return fmt.Errorf("%w with %d of %d events finished: raise --time-limit or lower --orders", cut, totals.Finished, events)
	}
	fmt.Fprintf(out, "\nPASSED: of %d events, %d were handled and %d dead-lettered.\nEvery key kept its order through %d failed calls.\n",
		totals.Produced, handled, totals.DeadLetters, totals.Failures)
	return nil
}

// check writes a line for each check, and returns how many failed.
func (h *history) check(out io.Writer, complete bool) (broken int) {
	for _, check := range h.ledger.Checks() {
		switch {
		case check == promises.RepeatsAreRewinds:
			continue // it is about crashes, and the demo has none
		case check == promises.NothingLost && !complete:
			fmt.Fprintf(out, "  --      %v: not checked, since events are still waiting\n", check)
			continue
		}
		violation, found := errors.AsType[*promises.Violation](h.ledger.Check(check))
		if !found {
			fmt.Fprintf(out, "  ok      %v\n", check)
			continue
		}
		broken++
		fmt.Fprintf(out, "  BROKEN  %v (%d times)\n", check, violation.Count)
		for _, example := range violation.Examples {
			fmt.Fprintf(out, "            %s\n", example)
		}
	}
	return broken
}
