package workertest

import (
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
)

// shownStacks is the most goroutines that a failure shows.
const shownStacks = 3

// A stack starts like "goroutine 7 [chan receive (durable), synctest bubble 1]:".
var stackHeader = regexp.MustCompile(`^goroutine [^\[]*\[([^,\]]*).*synctest bubble (\d+)`)

// A bubble explains, from a dump of all goroutines, why a test is stuck.
type bubble struct {
	id atomic.Pointer[string]

	last      []goroutine // at the last look
	unchanged int         // looks in a row
}

// A goroutine is one of the bubble's.
type goroutine struct{ state, stack string }

// note takes the stack of a goroutine in the bubble.
func (b *bubble) note(stack []byte) {
	if m := stackHeader.FindStringSubmatch(string(stack)); m != nil {
		b.id.Store(&m[2])
	}
}

func (b *bubble) goroutines() (found []goroutine) {
	id, dump := b.id.Load(), make([]byte, 16<<20)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		if m := stackHeader.FindStringSubmatch(stack); m != nil && id != nil && m[2] == *id {
			found = append(found, goroutine{m[1], stack})
		}
	}
	return found
}

// frozen takes a look, and says what keeps the clock from moving. Unless it is
// too late for that, it says nothing while any goroutine is at work.
//
// One look cannot tell: the holder of a mutex leaves the bubble while it helps
// the garbage collector.
func (b *bubble) frozen(tooLate bool) string {
	now := b.goroutines()
	if b.unchanged++; !slices.Equal(now, b.last) {
		b.last, b.unchanged = now, 0
	}
	holding := slices.DeleteFunc(slices.Clone(now), func(g goroutine) bool { return strings.Contains(g.state, "(durable)") })
	waits := func(g goroutine) bool {
		return slices.ContainsFunc([]string{"IO wait", "sync.", "chan ", "select"}, func(s string) bool { return strings.HasPrefix(g.state, s) })
	}
	switch {
	case b.unchanged >= frozenLooks && len(holding) > 0 && !slices.ContainsFunc(holding, func(g goroutine) bool { return !waits(g) }):
		return "it moves only when all goroutines wait on timers, or on channels made inside Run, and these wait on something else.\n" +
			"For sockets, or a mutex that is held across a sleep, use NewCluster in place of Run. " +
			"If the mutex is franz-go's, go test -tags synctests also cures it.\n" + stacks(holding)
	case tooLate:
		return "its goroutines keep running. If they have that much to do, use NewCluster in place of Run.\n" + stacks(holding)
	}
	return ""
}

// leftBehind shows the goroutines that will never end. The worker's own only
// wait for the others, so they come last.
func (b *bubble) leftBehind() string {
	var users, own []goroutine
	for _, g := range b.goroutines() {
		if _, rest, _ := strings.Cut(g.stack, "\n"); ownFrame.MatchString(rest) {
			own = append(own, g)
		} else {
			users = append(users, g)
		}
	}
	if len(users) == 0 {
		users = own
	}
	return "These goroutines never end. Close each client, and make each handler return when its context ends.\n" + stacks(users)
}

var ownFrame = regexp.MustCompile(`^(testing|github\.com/keyrail/keyrail/worker)[./](\(|internal/|synctest|testingSynctest)`)

// handlerCaller starts the frames below a handler's.
const handlerCaller = "\ngithub.com/keyrail/keyrail/worker/workertest.(*Worker).watched"

func stacks(goroutines []goroutine) string {
	var shown []string
	for _, g := range goroutines[:min(len(goroutines), shownStacks)] {
		above, _, _ := strings.Cut(g.stack, handlerCaller)
		shown = append(shown, above)
	}
	return "\n" + strings.Join(shown, "\n\n")
}
