package sim

import (
	"fmt"
	"time"
)

// A Promise is something that every run must keep.
type Promise string

// The eight promises, one that a route can choose, one to operators, and two taken for granted.
const (
	NoLoss        Promise = "no loss"
	KeyOrder      Promise = "key order"
	Rewind        Promise = "a repeat is a rewind"
	NoRepeats     Promise = "no repeats without a fault"
	Isolation     Promise = "isolation"
	NeverEarly    Promise = "never early"
	BoundedMemory Promise = "bounded memory"
	WrittenOnce   Promise = "written once"

	AtMostOnce Promise = "at most once, where that replaces no loss"
	Pauses     Promise = "only replays run during a pause"
	Faithful   Promise = "records, attempts and fates are as specified"
	Finishes   Promise = "the run finishes"
)

// A Violation is a broken promise.
type Violation struct {
	Promise Promise
	At      time.Duration // since the run began
	Detail  string
}

func (v *Violation) String() string {
	return fmt.Sprintf("%q broken at %v: %s", v.Promise, v.At, v.Detail)
}
