package workertest_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/publish"
	"github.com/keyrail/keyrail/worker/workertest"
)

// obey fails a record once for each "!" in its value, and for good if it has "bad".
func obey(_ context.Context, r *worker.Record) error {
	switch {
	case strings.Contains(string(r.Value), "bad"):
		return worker.Permanent(errBusy)
	case r.Attempt <= strings.Count(string(r.Value), "!"):
		return errBusy
	}
	return nil
}

// orders returns a worker of one route, whose handler is obey unless it has one.
func orders(route worker.Route) worker.Config {
	if route.Topic = "orders"; route.Handler == nil && route.Batch.Handler == nil {
		route.Handler = worker.HandlerFunc(obey)
	}
	return worker.Config{Routes: []worker.Route{route}}
}

func TestEachKindOfRouteSettles(t *testing.T) {
	batch := worker.BatchHandlerFunc(func(ctx context.Context, records []*worker.Record) error {
		errs := make(worker.BatchErrors, len(records))
		for i, r := range records {
			errs[i] = obey(ctx, r)
		}
		return errs
	})
	for name, route := range map[string]worker.Route{
		"default":          {},
		"pool":             {Concurrency: 8},
		"batch":            {Batch: worker.Batch{Handler: batch, Wait: time.Second}},
		"partition order":  {Order: worker.OrderPartition},
		"dead letter only": {SideTopics: worker.DeadLetterOnly},
		"delay":            {Delay: time.Minute},
		"timers":           {Scheduled: true},
		"rate limit":       {RateLimit: worker.RateLimit{PerSecond: 0.1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			workertest.Run(t, func(_ *testing.T, c *workertest.Cluster) {
				c.CreateTopic("orders", 3)
				route.Retry = retrytopics.List(time.Second, 5*time.Second, 30*time.Second)
				w := c.Start(orders(route))
				c.Send("orders", "a", "1!!!", "2", "bad", "3!")
				c.Send("orders", "b", "!!!!", "1")
				w.ExpectOrder("a", "1!!!", "2", "3!")
				w.ExpectOrder("b", "1")
				w.ExpectDeadLetters("bad", "!!!!")
			})
		})
	}
}

func TestRoutesWhoseCommitsSayLittleSettle(t *testing.T) {
	slow := worker.RateLimit{PerSecond: 0.1}
	t.Run("at most once", func(t *testing.T) {
		workertest.Run(t, func(_ *testing.T, c *workertest.Cluster) {
			w := c.Start(orders(worker.Route{AtMostOnce: true, RateLimit: slow}))
			c.Send("orders", "a", "1", "2", "3!")
			w.ExpectDeadLetters("3!")
			w.ExpectOrder("a", "1", "2")

			c.Send("orders", "b", "1", "lost")
			w.WaitResults(4)
			w.Crash()
			c.Send("orders", "b", "3")
			w.Restart()
			w.ExpectOrder("b", "1", "3")
		})
	})
	t.Run("broadcast", func(t *testing.T) {
		workertest.Run(t, func(_ *testing.T, c *workertest.Cluster) {
			cfg := orders(worker.Route{RateLimit: slow, Delay: time.Minute})
			cfg.Broadcast = true
			c.Send("orders", "a", "before")
			first, second := c.Start(cfg), c.Start(cfg)
			c.Send("orders", "a", "1!", "2")
			first.ExpectOrder("a", "1!", "2")
			second.ExpectOrder("a", "1!", "2")
			first.ExpectDeadLetters()
		})
	})
}

func TestParkedKeyEndsTheWait(t *testing.T) {
	workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
		w := c.Start(orders(worker.Route{Park: true}))
		c.Send("orders", "a", "1", "bad", "2")
		c.Send("orders", "b", "1!!", "2!", "3")
		w.ExpectDeadLetters("bad")
		w.Restart()
		c.Send("orders", "a", "3")
		w.ExpectOrder("a", "1")
		w.ExpectOrder("b", "1!!", "2!", "3")
		if held := w.Stats().Routes[0].Partitions[0].HeldRecords; held != 2 {
			t.Errorf("%d records are held", held)
		}
	})
}

func TestRestartAndCrashKeepOrderAndTheRetrysTime(t *testing.T) {
	for name, balancer := range map[string]worker.Balancer{
		"cooperative": worker.BalanceCooperative, "range": worker.BalanceRange, "server side": worker.BalanceServerSide,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
				cfg := orders(worker.Route{})
				cfg.Balancer, cfg.Registerer = balancer, prometheus.NewRegistry()
				w := c.Start(cfg)
				c.Send("orders", "a", "1!!!", "2")
				w.WaitResults(2)
				w.Restart()
				failed := w.WaitResults(3)[2]
				time.Sleep(time.Minute)
				w.Crash()
				c.Send("orders", "a", "3")
				w.Restart()
				w.ExpectOrder("a", "1!!!", "2", "3")
				if last := w.Results()[3]; failed.After < 5*time.Minute || last.Started.Sub(failed.Started) < failed.After || last.Record.Attempt != 4 {
					t.Errorf("attempt %d came %v after %q", last.Record.Attempt, last.Started.Sub(failed.Started), failed)
				}
			})
		})
	}
}

func TestOnlyACrashRepeatsRecords(t *testing.T) {
	workertest.Run(t, func(_ *testing.T, c *workertest.Cluster) {
		w := c.Start(orders(worker.Route{}))
		c.Send("orders", "a", "1", "2")
		w.WaitResults(2)
		w.Restart()
		w.ExpectOrder("a", "1", "2")

		c.Send("orders", "a", "3", "bad", "4")
		w.WaitResults(5)
		w.Crash()
		w.Restart()
		w.ExpectOrder("a", "1", "2", "3", "4", "3", "4")
		w.ExpectDeadLetters("bad")
	})
}

func TestCrashCancelsARunningCall(t *testing.T) {
	workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
		started := make(chan struct{})
		var calls atomic.Int32
		w := c.Start(orders(worker.Route{Handler: worker.HandlerFunc(func(ctx context.Context, _ *worker.Record) error {
			if calls.Add(1) == 1 {
				close(started)
				<-ctx.Done()
			}
			return ctx.Err()
		})}))
		c.Send("orders", "a", "1", "2")
		<-started
		w.Crash()
		if got := fmt.Sprint(w.Results()); got != "[again: context canceled]" {
			t.Errorf("the crash left %s", got)
		}
		w.Restart()
		w.ExpectOrder("a", "1", "2")
	})
}

func TestWorkersOfAGroupShareTheirResults(t *testing.T) {
	workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
		c.CreateTopic("orders", 4)
		first := c.Start(orders(worker.Route{}))
		keys := strings.Fields("a b c d e f g h")
		for _, key := range keys {
			c.Send("orders", key, "1!!!", "2")
		}
		second := c.Start(orders(worker.Route{}))
		for _, key := range keys {
			first.ExpectOrder(key, "1!!!", "2")
		}
		if a, b := first.Stats().Succeeded, second.Stats().Succeeded; a == 0 || b == 0 {
			t.Errorf("the workers finished %d and %d records", a, b)
		}
	})
}

func TestDeadLetterShowsItsOriginal(t *testing.T) {
	workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
		cfg := orders(worker.Route{})
		cfg.SideTopicTemplate = "{kind}-{topic}-{group}"
		c.Send("orders", "a", "1")
		c.Publish(publish.Record{Topic: "orders", Value: []byte("!!!!"), ID: "inv-7"})
		w := c.Start(cfg)
		w.ExpectDeadLetters("!!!!")
		l, source := w.DeadLetters()[0], c.Records("orders")[1]
		if r := l.Record; l.Error != "busy" || r.Topic != "orders" || r.Offset != 1 || r.Attempt != 4 || r.Key != nil ||
			r.ID() != "inv-7" || len(r.Headers) != 1 || !r.Timestamp.Equal(source.Timestamp) {
			t.Errorf("got %+v with the error %q", r, l.Error)
		}
	})
}

func TestWaitFollowsOutputAndTheTestsOwnProducer(t *testing.T) {
	workertest.Run(t, func(t *testing.T, c *workertest.Cluster) {
		cfg := orders(worker.Route{})
		cfg.Routes = append(cfg.Routes, worker.Route{Topic: "in", Handler: handlers.Forward("orders", nil), Outputs: []string{"orders"}})
		w := c.Start(cfg)
		client, err := kgo.NewClient(append(c.ClientOptions(), kgo.SeedBrokers(c.Brokers()...))...)
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "in", Value: []byte("!!!!")}).FirstErr(); err != nil {
			t.Fatal(err)
		}
		w.ExpectDeadLetters("!!!!")
		if got := c.Records("orders"); len(got) != 1 {
			t.Errorf("%d records were forwarded", len(got))
		}
	})
}

func TestLongWaits(t *testing.T) {
	t.Run("while records keep finishing", func(t *testing.T) {
		t.Parallel()
		workertest.Run(t, func(_ *testing.T, c *workertest.Cluster) {
			c.SetPatience(time.Minute)
			c.Send("orders", "a", "1!", "2!", "3!", "4!", "5!")
			c.Start(orders(worker.Route{Retry: retrytopics.List(50 * time.Second)})).ExpectOrder("a", "1!", "2!", "3!", "4!", "5!")
		})
	})
	t.Run("with the worker stopped", func(t *testing.T) {
		workertest.Run(t, func(_ *testing.T, c *workertest.Cluster) {
			const days = 2 * 24 * time.Hour
			w := c.Start(orders(worker.Route{Scheduled: true}))
			c.Publish(publish.Record{Topic: "orders", Key: []byte("a"), Value: []byte("later"), Delay: days})
			c.Send("orders", "a", "now")
			w.WaitResults(1)
			w.Stop()
			time.Sleep(days)
			w.Restart()
			w.ExpectOrder("a", "now", "later")
		})
	})
}

func TestRealClockLetsAHandlerUseTheNetwork(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)

	c := workertest.NewCluster(t)
	w := c.Start(orders(worker.Route{Retry: retrytopics.List(10 * time.Millisecond), Handler: posting(server)}))
	c.Send("orders", "a", "1", "2")
	w.WaitResults(1)
	w.Restart()
	w.ExpectOrder("a", "1", "2")
	if !slices.ContainsFunc(w.Results(), func(r workertest.Result) bool { return r.Outcome == workertest.Retry }) {
		t.Errorf("no retry in %v", w.Results())
	}
}

func posting(server *httptest.Server) worker.HandlerFunc {
	return func(context.Context, *worker.Record) error {
		reply, err := server.Client().Post(server.URL, "", nil)
		if err != nil {
			return err
		}
		if reply.StatusCode != http.StatusOK {
			err = errBusy
		}
		reply.Body.Close()
		return err
	}
}
