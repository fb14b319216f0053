package workertest_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest"
)

// A failure is a test that must fail, and what it must say.
type failure struct {
	test func(*testing.T)
	says []string
}

func inRun(test func(*testing.T, *workertest.Cluster), says ...string) failure {
	return failure{func(t *testing.T) {
		workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
			c.SetPatience(2 * time.Minute)
			test(t, c)
		})
	}, says}
}

// waiting sends values to a route, and waits for them.
func waiting(route worker.Route, values []string, says ...string) failure {
	return inRun(func(_ *testing.T, c *workertest.Cluster) {
		c.Send("orders", "a", values...)
		c.Start(orders(route)).Wait()
	}, says...)
}

func calling(route worker.Route, records int, says ...string) failure {
	return failure{func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Hour) }) // for a handler that is still asleep
			workertest.CallBatch(t, route, slices.Repeat([]*worker.Record{{}}, records)...)
		})
	}, says}
}

func doing(work func()) worker.HandlerFunc {
	return func(context.Context, *worker.Record) error { work(); return nil }
}

var failures = map[string]failure{
	"order": inRun(func(_ *testing.T, c *workertest.Cluster) {
		c.Send("orders", "a", "1!", "bad\x1b[2J", "2")
		c.Start(orders(worker.Route{})).ExpectOrder("a", "2", "1!")
	}, `got ["1!" "2"]`, `want ["2" "1!"]`, `orders/0/1 "a"="bad\x1b[2J", attempt 1: permanent: busy`, "record dead-lettered"),
	"long_order": inRun(func(_ *testing.T, c *workertest.Cluster) {
		c.Send("orders", "a", slices.Repeat([]string{"1"}, 100)...)
		c.Start(orders(worker.Route{})).ExpectOrder("a", slices.Repeat([]string{"1"}, 50)...)
	}, `(45 the same) "1"`, "(45 more)", "and 80 more"),
	"dead_letters": inRun(func(_ *testing.T, c *workertest.Cluster) {
		c.Send("orders", "a", "!!!!")
		c.Start(orders(worker.Route{Retry: retrytopics.List(time.Second).WithLimit(3)})).ExpectDeadLetters()
	}, `got ["!!!!"]`, "want []", "attempt 4: busy"),

	"endless_retries": waiting(worker.Route{Handler: returning(errBusy), Retry: retrytopics.List(time.Minute).WithLimit(retrytopics.Forever)},
		[]string{"1", "2"}, "no record has finished for 2m0s", `"a"="1", attempt 2: retry after 1m`, `"a"="2": not called yet`, "SetPatience"),
	"endless_deferrals": waiting(worker.Route{AllowDefer: true, Handler: worker.HandlerFunc(func(context.Context, *worker.Record) error {
		return worker.Defer(time.Now().Add(time.Minute))
	})}, []string{"1"}, "no record has finished", "deferred until"),
	"endless_output": waiting(worker.Route{Outputs: []string{"orders"}, Handler: handlers.Forward("orders", nil), Delay: 10 * time.Second},
		[]string{"1"}, "no record has finished"),
	"outage": waiting(worker.Route{Handler: returning(worker.Unavailable(errBusy))}, []string{"1"}, "orders is in an outage", "unavailable: busy"),
	"halt":   waiting(worker.Route{SideTopics: worker.NoSideTopics}, []string{"bad"}, "finish: partition 0 of orders has halted", "SkipFailed"),
	"fuse":   waiting(worker.Route{Fuse: worker.Fuse{DeadLetters: 1}}, []string{"bad", "2"}, "finish: the fuse of orders has blown"),
	"config": waiting(worker.Route{Handler: worker.HandlerFunc(nil)}, []string{"1"}, "Config.Routes[0].Handler"),
	"blocked_handler": waiting(worker.Route{Handler: doing(func() { <-make(chan int) })},
		[]string{"1"}, `"a"="1": in a call for 2m`, "These goroutines never end", "keyrail/worker.HandlerFunc.Handle"),
	"exiting_handler": waiting(worker.Route{Handler: doing(runtime.Goexit)}, []string{"1"}, "use t.Error in a handler"),

	"paused": inRun(func(t *testing.T, c *workertest.Cluster) {
		w := c.Start(orders(worker.Route{}))
		if err := w.Pause("orders"); err != nil {
			t.Fatal(err)
		}
		c.Send("orders", "a", "1")
		w.Wait()
	}, "finish: orders is paused"),
	"stopped": inRun(func(_ *testing.T, c *workertest.Cluster) {
		w := c.Start(orders(worker.Route{}))
		w.Stop()
		c.Send("orders", "a", "1")
		w.Wait()
	}, "the worker is stopped"),
	"refused": inRun(func(_ *testing.T, c *workertest.Cluster) {
		cfg := orders(worker.Route{})
		cfg.SessionTimeout = time.Hour
		c.Start(cfg)
	}, "Run returned", "group.max.session.timeout.ms"),
	"missing_result": inRun(func(_ *testing.T, c *workertest.Cluster) {
		c.Send("odrers", "a", "1")
		c.Start(orders(worker.Route{})).WaitResults(1)
	}, "waiting for result 1", "results so far: 0; unfinished records: 0"),
	"topic_twice": inRun(func(_ *testing.T, c *workertest.Cluster) {
		c.Send("orders", "a", "1")
		c.CreateTopic("orders", 2)
	}, "call CreateTopic before"),
	"blocked_test": inRun(func(_ *testing.T, c *workertest.Cluster) {
		c.Start(orders(worker.Route{}))
		<-make(chan int)
	}, "the test has waited 2m0s", "These goroutines never end"),
	"open_client": inRun(func(t *testing.T, c *workertest.Cluster) {
		if _, err := kgo.NewClient(append(c.ClientOptions(), kgo.SeedBrokers(c.Brokers()...))...); err != nil {
			t.Fatal(err)
		}
	}, "Close each client", "franz-go/pkg/kgo"),
	"socket": inRun(func(_ *testing.T, c *workertest.Cluster) {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		defer server.Close()
		c.Send("orders", "a", "1")
		c.Start(orders(worker.Route{Handler: posting(server)})).Wait()
	}, "has stood still", "use NewCluster", "IO wait"),
	"mutex": inRun(func(_ *testing.T, c *workertest.Cluster) {
		var mu sync.Mutex
		c.Send("orders", "a", "1")
		c.Send("orders", "b", "1")
		c.Start(orders(worker.Route{Concurrency: 2, Handler: doing(func() {
			mu.Lock()
			defer mu.Unlock()
			time.Sleep(time.Second)
		})})).Wait()
	}, "has stood still", "sync.Mutex.Lock", "keyrail/worker.HandlerFunc.Handle"),
	"real_clock": {func(t *testing.T) {
		c := workertest.NewCluster(t)
		w := c.Start(orders(worker.Route{Retry: retrytopics.List(time.Hour)}))
		c.Send("orders", "a", "1!")
		w.WaitResults(1)
		c.SetPatience(100 * time.Millisecond)
		w.Wait()
	}, []string{"no record has finished for 100ms", "retry after 1h"}},

	"call_with_no_handler": calling(worker.Route{}, 1, "Handler and Batch.Handler are both nil"),
	"call_with_no_record":  calling(worker.Route{Handler: returning(nil)}, 0, "at least one record"),
	"call_with_a_batch":    calling(worker.Route{Handler: returning(nil)}, 2, "at most 1 of the 2 records"),
	"call_that_overruns":   calling(worker.Route{Handler: doing(func() { time.Sleep(time.Minute) })}, 1, "make it obey its context"),
	"call_that_exits":      calling(worker.Route{Handler: doing(runtime.Goexit)}, 1, "use t.Error in a handler"),
}

// Each failure runs in a process of its own, as a user would see it.
func TestFailuresNameTheirCause(t *testing.T) {
	const child = "WORKERTEST_FAILURE"
	if name := os.Getenv(child); name != "" {
		failures[name].test(t)
		return
	}
	t.Parallel()
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFailuresNameTheirCause$", "-test.timeout=3m")
			cmd.Env = append(os.Environ(), child+"="+name)
			out, err := cmd.CombinedOutput()
			if code := cmd.ProcessState.ExitCode(); code != 1 || strings.Contains(string(out), "DATA RACE") {
				t.Errorf("want a plain failure, and got: %v", err)
			}
			for _, part := range append(f.says, "failure_test.go") {
				if !strings.Contains(string(out), part) {
					t.Errorf("it does not say %q", part)
				}
			}
			if t.Failed() {
				t.Logf("it says:\n%s", out)
			}
		})
	}
}
