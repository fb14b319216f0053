package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker"
)

func TestFlowMistakesAreToldByTheirFlags(t *testing.T) {
	t.Parallel()
	addr := closedAddr(t)
	for flags, want := range map[string]string{
		"--delay=-1s":                                         "--delay is -1s",
		"--max-age 5us":                                       "--max-age is 5µs",
		"--scheduled --horizon=-1h":                           "--horizon is -1h",
		"--horizon 1h":                                        "--horizon needs --scheduled",
		"--priority 5":                                        "use TOPIC=LEVEL",
		"--priority orders=10":                                "from 0 to 9",
		"--priority orders=2":                                 "--priority needs --concurrency",
		"--priority odrers=2 --concurrency 4":                 "add --topic odrers",
		"--rate-limit=-1":                                     "--rate-limit is -1",
		"--rate-limit NaN":                                    "--rate-limit is NaN",
		"--rate-limit-scope group":                            "needs --rate-limit",
		"--filter kind":                                       "use HEADER=VALUE",
		"--filter =sms":                                       "use HEADER=VALUE",
		"--broadcast --scheduled":                             "--broadcast cannot go with --scheduled",
		"--broadcast --side-topics dlq":                       "--broadcast cannot go with --side-topics dlq",
		"--broadcast --webhook= --forward wide":               "--broadcast cannot go with --forward",
		"--at-most-once --retry 1s":                           "--at-most-once cannot go with --retry",
		"--at-most-once --side-topics none":                   "--at-most-once cannot go with --side-topics none",
		"--allow-defer --order partition":                     "--allow-defer cannot go with --order partition",
		"--scheduled --side-topics dlq":                       "--scheduled cannot go with --side-topics dlq",
		"--scheduled --delay 1s":                              "--delay cannot go with --scheduled",
		"--forward wide":                                      "--forward cannot go with --webhook",
		"--webhook= --forward orders":                         "for ever",
		"--webhook= --forward a/b":                            "--forward: \"a/b\" is not a legal topic name",
		"--webhook= --forward billing.orders.hold":            "side topic",
		"--broadcast --rate-limit 5 --rate-limit-scope group": "--broadcast cannot go with --rate-limit-scope group",
	} {
		t.Run(flags, func(t *testing.T) {
			start(t, runArgs(addr, "http://"+addr, strings.Fields(flags)...)...).expectError(t, exitUsage, want)
		})
	}
}

func TestFlowFlagsReachTheWorkersConfig(t *testing.T) {
	t.Parallel()
	type routes = []worker.Route
	for flags, want := range map[string]worker.Config{
		"-g g --delay 1m --max-age 1h --at-most-once": {Group: "g", Routes: routes{{Delay: time.Minute, MaxAge: time.Hour, AtMostOnce: true}}},
		"-g g --scheduled --horizon 2h":               {Group: "g", Routes: routes{{Scheduled: true, Horizon: 2 * time.Hour}}},
		"-g g --rate-limit 0.5 --rate-limit-scope group": {
			Group: "g", Routes: routes{{RateLimit: worker.RateLimit{PerSecond: 0.5, WholeGroup: true}}},
		},
		"-g g -t b,c --concurrency 8 --priority b=9,c=5": {
			Group: "g", SharedConcurrency: 8, Routes: routes{{}, {Priority: 9}, {Priority: 5}},
		},
		"--broadcast --skip-failed": {Broadcast: true, Routes: routes{{SkipFailed: true}}},
	} {
		var o runOptions
		cmd := &cobra.Command{}
		o.addFlags(cmd)
		if err := cmd.ParseFlags(strings.Fields("-b localhost:1 -t a --webhook http://localhost " + flags)); err != nil {
			t.Fatal(err)
		}
		got, err := o.runnableConfig()
		if err == nil {
			_, err = worker.New(got)
		}
		if err != nil {
			t.Fatalf("%s: %v", flags, err)
		}
		want.Brokers, want.SessionTimeout, want.SideTopicTemplate, got.ClientOptions = got.Brokers, got.SessionTimeout, got.SideTopicTemplate, nil
		for i := range want.Routes {
			r := &want.Routes[i]
			r.Topic, r.Handler, r.Timeout = string(rune('a'+i)), got.Routes[0].Handler, 30*time.Second
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", flags, got, want)
		}
	}
}

// headed returns a record of one key with headers, each given as "name=value".
func headed(value string, headers ...string) *kgo.Record {
	r := &kgo.Record{Topic: "orders", Key: []byte("a"), Value: []byte(value)}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, "=")
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return r
}

func TestRunSchedulesDefersFiltersAndSheds(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	due := time.Now().Add(500 * time.Millisecond).Truncate(time.Millisecond)
	stale := headed("stale", "kind=sms", "region=eu")
	stale.Timestamp = time.Now().Add(-2 * time.Hour)
	if err := newClient(t, broker).ProduceSync(t.Context(),
		headed("timed", "kind=sms", "region=eu", "keyrail-deliver-at="+due.Format(time.RFC3339Nano)),
		stale, headed("other kind", "kind=fax", "region=eu"), headed("no region", "kind=sms"),
		headed("plain", "kind=a=b,c", "region=eu"),
	).FirstErr(); err != nil {
		t.Fatal(err)
	}
	calls, notBefore := make(chan string, 10), make(chan time.Time, 1)
	notBefore <- due
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if string(body) == "timed" {
			at := <-notBefore
			if time.Now().Before(at) {
				t.Error("a call was early")
			}
			if at.Equal(due) {
				at = time.Now().Add(200 * time.Millisecond).Truncate(time.Millisecond)
				w.Header().Set("Keyrail-Deliver-At", strconv.FormatInt(at.UnixMilli(), 10))
				w.WriteHeader(http.StatusTooEarly)
			}
			notBefore <- at
		}
		calls <- string(body) + req.Header.Get("Keyrail-Attempt")
	}))
	t.Cleanup(service.Close)

	c := start(t, runArgs(broker, service.URL, strings.Fields("--scheduled --max-age 1h --filter kind=sms --filter kind=a=b,c --filter region=eu")...)...)
	for _, want := range []string{"plain1", "timed1", "timed1"} {
		if got := receive(t, calls, "a call"); got != want {
			t.Errorf("got the call %q, want %q", got, want)
		}
	}
	c.stop()
	c.expectExit(t, 0)
	expectText(t, c.stdout.String(), "2 succeeded, 0 retried, 0 held, 0 dead-lettered, 2 skipped, 1 shed, 2 scheduled\n")
}

func TestRunForwardsToATopic(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	produce(t, broker, "a:1", "a:2", "a:3")
	args := []string{"run", "-b", broker, "-g", "relief", "-t", "orders", "--forward", "wide"}
	start(t, args...).expectError(t, exitFailure, `"wide" does not exist`)

	if _, err := kadm.NewClient(newClient(t, broker)).CreateTopic(t.Context(), 8, 1, nil, "wide"); err != nil {
		t.Fatal(err)
	}
	c := start(t, args...)
	reader := newClient(t, broker, kgo.ConsumeTopics("wide"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	ctx, cancel := context.WithTimeout(t.Context(), stuckAfter)
	defer cancel()
	var got string
	for len(got) < 3 && ctx.Err() == nil {
		reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got += string(r.Value) })
	}
	c.stop()
	c.expectExit(t, 0)
	expectText(t, got+" "+c.stdout.String(), "123 keyrail stopped: 3 succeeded")
}
