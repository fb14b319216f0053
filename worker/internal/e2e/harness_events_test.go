package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// quick is a schedule of three tiers that costs little real time.
var quick = retrytopics.List(50*time.Millisecond, 100*time.Millisecond, 200*time.Millisecond)

var errDeclined = errors.New("card declined")

// event returns a record whose value is its plan: a word for each attempt,
// the last of which repeats. What follows a "|" is padding.
//
//	ok, skip, fail, permanent, panic
//	after=8s  fails with RetryAfter
//	hang      waits for the call's context to end, and fails
func event(key, plan string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: []byte(plan)}
}

// keyless is an event with a null key.
func keyless(plan string) *kgo.Record { return &kgo.Record{Value: []byte(plan)} }

// padded adds n bytes to a plan.
func padded(plan string, n int) string { return plan + "|" + strings.Repeat("x", n) }

// obey is the handler that does what a record's plan says.
func obey(ctx context.Context, r *worker.Record) error {
	plan, _, _ := strings.Cut(string(r.Value), "|")
	words := strings.Split(plan, " ")
	word, argument, _ := strings.Cut(words[min(r.Attempt, len(words))-1], "=")
	switch word {
	case "ok":
		return nil
	case "skip":
		return worker.Skip("not for us")
	case "fail":
		return errDeclined
	case "permanent":
		return worker.Permanent(errDeclined)
	case "panic":
		panic("out of cheese")
	case "hang":
		<-ctx.Done()
		return ctx.Err()
	case "after":
		if d, err := time.ParseDuration(argument); err == nil {
			return worker.RetryAfter(d, errDeclined)
		}
	}
	return worker.Permanent(fmt.Errorf("the harness cannot follow the plan %q", plan))
}

// taking returns a handler that works for d and then obeys the plan. It
// fails if its context ends first.
func taking(d time.Duration) worker.HandlerFunc {
	return func(ctx context.Context, r *worker.Record) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
			return ctx.Err()
		}
		return obey(ctx, r)
	}
}

// traffic returns n events of about 100 bytes on random keys, 5% of which
// fail once, twice, always or permanently. KEYRAIL_TEST_SEED repeats a run's.
func traffic(t *testing.T, n, keys int) []*kgo.Record {
	t.Helper()
	seed, err := strconv.ParseUint(os.Getenv("KEYRAIL_TEST_SEED"), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	t.Logf("KEYRAIL_TEST_SEED=%d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	failing := []string{"fail ok", "fail fail ok", "fail", "permanent"}
	events := make([]*kgo.Record, n)
	for i := range events {
		plan := "ok"
		if random.IntN(20) == 0 {
			plan = failing[random.IntN(len(failing))]
		}
		events[i] = event("key-"+strconv.Itoa(random.IntN(keys)), padded(plan, 90))
	}
	return events
}

// doomed counts the events of traffic that end as dead letters.
func doomed(events []*kgo.Record) (n int) {
	for _, e := range events {
		if !strings.Contains(string(e.Value), "ok|") {
			n++
		}
	}
	return n
}

// A gate keeps calls waiting until it is opened, or the test ends.
type gate struct {
	opened <-chan struct{}
	Open   func()
}

func newGate(t *testing.T) gate {
	ctx, open := context.WithCancel(t.Context())
	return gate{ctx.Done(), open}
}

// Before returns a handler that obeys plans, but first waits at the gate for
// the records that match. It ignores its context meanwhile.
func (g gate) Before(matches func(*worker.Record) bool) worker.HandlerFunc {
	return func(ctx context.Context, r *worker.Record) error {
		if matches(r) {
			<-g.opened
		}
		return obey(ctx, r)
	}
}

func everyRecord(*worker.Record) bool { return true }

// distinctKeys returns n events with one plan, each on a key of its own.
func distinctKeys(n int, plan string) []*kgo.Record {
	events := make([]*kgo.Record, n)
	for i := range events {
		events[i] = event("key-"+strconv.Itoa(i), plan)
	}
	return events
}

// Handlers that ignore plans.
var (
	alwaysSucceed = worker.HandlerFunc(func(context.Context, *worker.Record) error { return nil })
	alwaysFail    = worker.HandlerFunc(func(context.Context, *worker.Record) error { return errDeclined })
)
