package workertest_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest"
)

func TestManualShowsOnlyCodeThatRuns(t *testing.T) {
	words := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Join(strings.Fields(strings.ReplaceAll(string(text), "_ *testing.T", "t *testing.T")), " ")
	}
	compiled := words("manual_test.go") + words("example_test.go")
	blocks := strings.Split(words("../../docs/testing-handlers.md"), "```go ")[1:]
	if len(blocks) == 0 {
		t.Error("the page has no Go")
	}
	for _, block := range blocks {
		if code, _, _ := strings.Cut(block, " ```"); !strings.Contains(compiled, code) {
			t.Errorf("this is in neither manual_test.go nor example_test.go: %s", code)
		}
	}
}

func TestBusyBankIsRetried(t *testing.T) {
	got := workertest.Call(t, billing(), workertest.NewRecord("ada", "slow"))
	if got.Outcome != workertest.Retry || got.After != time.Second {
		t.Errorf("got %v", got)
	}
}

func TestOrdersWaitForASlowOne(t *testing.T) {
	workertest.Run(t, func(_ *testing.T, c *workertest.Cluster) {
		w := c.Start(worker.Config{Routes: []worker.Route{billing()}})
		c.Send("orders", "ada", "slow", "junk", "book")
		w.ExpectOrder("ada", "slow", "book") // after retries of 1s, 30s and 5m
		w.ExpectDeadLetters("junk")
	})
}

func TestCrashRepeatsACallButNoReceipt(t *testing.T) {
	workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
		w := c.Start(worker.Config{Routes: []worker.Route{billing()}})
		c.Send("orders", "ada", "book")
		w.WaitResults(1)
		w.Crash() // before the next checkpoint
		w.Restart()
		w.ExpectOrder("ada", "book", "book")
		if receipts := c.Records("receipts"); len(receipts) != 1 {
			t.Errorf("%d receipts", len(receipts))
		}
	})
}

func TestOnTheRealClock(t *testing.T) {
	route := billing()
	route.Retry = retrytopics.List(10 * time.Millisecond).WithLimit(3)
	c := workertest.NewCluster(t)
	w := c.Start(worker.Config{Routes: []worker.Route{route}})
	c.Send("orders", "ada", "slow", "book")
	w.ExpectOrder("ada", "slow", "book")
}
