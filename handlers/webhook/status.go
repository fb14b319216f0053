package webhook

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
)

// An Outcome is what the worker does with a record after a reply.
type Outcome string

// The outcomes.
const (
	Done        Outcome = "done"        // count it as a success
	Skip        Outcome = "skip"        // count it as skipped
	Retry       Outcome = "retry"       // retry on the schedule, then dead-letter it
	Permanent   Outcome = "permanent"   // dead-letter it now
	Unavailable Outcome = "unavailable" // wait for the service, and spend no attempt
)

// Statuses gives the outcomes of status codes, such as "409", and of classes,
// such as "4xx". A code comes before its class, and a class before the defaults
// of all its codes: "4xx" takes in 401 and 429 unless they are listed too.
type Statuses map[string]Outcome

var statusPattern = regexp.MustCompile(`^[2-5](\d\d|xx)$`)

func (s Statuses) check() error {
	for _, status := range slices.Sorted(maps.Keys(s)) {
		if !statusPattern.MatchString(status) {
			return fmt.Errorf("the webhook's status table has %q: use a code from 200 to 599, or a class from 2xx to 5xx", status)
		}
		if !slices.Contains([]Outcome{Done, Skip, Retry, Permanent, Unavailable}, s[status]) {
			return fmt.Errorf("the webhook's status table gives %s the outcome %q: use done, skip, retry, permanent or unavailable", status, s[status])
		}
	}
	return nil
}

func (s Statuses) outcome(code int) Outcome {
	if len(s) > 0 {
		status := strconv.Itoa(code)
		if outcome, ok := s[status]; ok {
			return outcome
		}
		if outcome, ok := s[strconv.Itoa(code/100)+"xx"]; ok {
			return outcome
		}
	}
	return defaultOutcome(code)
}

func defaultOutcome(code int) Outcome {
	switch code {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType,
		http.StatusUnprocessableEntity:
		return Permanent
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed,
		http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		return Unavailable
	}
	switch code / 100 {
	case 2:
		return Done
	case 3:
		return Unavailable
	}
	return Retry
}
