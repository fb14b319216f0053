package workertest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest"
)

// charge cannot read the order "junk", and the bank refuses "slow" three times.
func charge(_ context.Context, r *worker.Record) error {
	switch order := string(r.Value); {
	case order == "junk":
		return worker.Permanent(errors.New("not an order"))
	case order == "slow" && r.Attempt <= 3:
		return errors.New("the bank is busy")
	}
	return r.Emit(worker.Output{Topic: "receipts", Key: r.Key, Value: r.Value})
}

func billing() worker.Route {
	return worker.Route{Topic: "orders", Handler: worker.HandlerFunc(charge), Outputs: []string{"receipts"}}
}

func ExampleCall() {
	t := new(testing.T) // the test's own

	paid := workertest.Call(t, billing(), workertest.NewRecord("ada", "book"))
	fmt.Println(paid.Outcome, paid.Emitted[0].Topic)
	fmt.Println(workertest.Call(t, billing(), workertest.NewRecord("ada", "junk")))

	third := workertest.NewRecord("ada", "slow")
	third.Attempt = 3
	fmt.Println(workertest.Call(t, billing(), third))
	// Output:
	// done receipts
	// permanent: not an order
	// retry after 5m0s: the bank is busy
}

func ExampleCallBatch() {
	t := new(testing.T) // the test's own

	route := worker.Route{Batch: worker.Batch{Handler: worker.BatchHandlerFunc(func(context.Context, []*worker.Record) error {
		return worker.BatchErrors{errors.New("row is locked"), nil, nil}
	})}}
	for _, r := range workertest.CallBatch(t, route,
		workertest.NewRecord("ada", "book"), workertest.NewRecord("ada", "pen"), workertest.NewRecord("bob", "ink"),
	) {
		fmt.Printf("%s: %v\n", r.Record.Value, r)
	}
	// Output:
	// book: retry after 1s: row is locked
	// pen: again
	// ink: done
}

func ExampleNewCluster() {
	t := new(testing.T) // the test's own

	route := billing()
	route.Retry = retrytopics.List(10 * time.Millisecond)
	c := workertest.NewCluster(t)
	w := c.Start(worker.Config{Routes: []worker.Route{route}})
	defer w.Stop()
	c.Send("orders", "ada", "slow", "book")
	w.Wait()
	for _, r := range w.Results() {
		fmt.Printf("%s, attempt %d: %s\n", r.Record.Value, r.Record.Attempt, r.Outcome)
	}
	fmt.Println("dead letter:", w.DeadLetters()[0].Error)
	// Output:
	// slow, attempt 1: retry
	// slow, attempt 2: exhausted
	// book, attempt 1: done
	// dead letter: the bank is busy
}

func ExampleRun() {
	// The body of a test: the fake clock needs a real *testing.T.
	_ = func(t *testing.T) {
		workertest.Run(t, func(_ *testing.T, c *workertest.Cluster) {
			w := c.Start(worker.Config{Routes: []worker.Route{billing()}})
			c.Send("orders", "ada", "slow", "junk", "book")
			w.ExpectOrder("ada", "slow", "book") // after retries of 1s, 30s and 5m
			w.ExpectDeadLetters("junk")
		})
	}
}
