package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestRouteMistakesAreToldByTheirFlags(t *testing.T) {
	t.Parallel()
	addr := closedAddr(t)
	for flags, want := range map[string]string{
		"--delay=-1s":          "no sign",
		"--max-age 5us":        "--max-age is 5µs: use 1ms to",
		"--horizon 1h":         "--horizon needs --scheduled",
		"--priority high":      "use LEVEL or TOPIC=LEVEL",
		"--priority orders=10": "--priority is 10: use 0 to 9",
		"--priority orders=2":  "set --shared-concurrency, and not the route's --concurrency",
		"--priority 1,2":       "two levels",
		"--priority odrers=2 --shared-concurrency 4": `"odrers", which is not consumed`,
		"--shared-concurrency 4 --concurrency 2":     "--shared-concurrency is set, but every route has a --concurrency",
		"--rate-limit=-1":                            "--rate-limit is -1",
		"--rate-limit NaN":                           "--rate-limit is NaN",
		"--rate-limit-scope group":                   "needs --rate-limit",
		"--filter kind":                              "use HEADER=VALUE",
		"--filter =sms":                              "use HEADER=VALUE",
		"--broadcast --scheduled":                    "--at-most-once, --forward and --rate-limit-scope group need a group: unset them, or --broadcast",
		"--at-most-once --retry 1s":                  "--at-most-once calls a record once and dead-letters it if it fails: unset --retry",
		"--allow-defer --order partition":            "use --side-topics all, and --order key or --order none",
		"--scheduled --delay 1s":                     "--delay reads the source late",
		"--park --dead-letter-retention 7d":          "--park would keep a key waiting for a dead letter that has expired: unset --dead-letter-retention",
		"--fuse-ratio 0.5":                           "--fuse-dead-letters is zero",
		"--max-record-bytes 1GiB":                    "--max-record-bytes is 1073741824",
		"--side-topic-template Order":                `--side-topic-template "Order" must have {group}`,
		"--retry 5m..1s":                             "put the shorter first",
		"--retry-limit always":                       "use a whole number, or forever",
		"--retry none --retry-limit 3":               "--retry-limit has no delay to repeat",
		"--retry-jitter 10":                          "--retry-jitter gives a jitter of 10",
		"--forward wide":                             "--forward cannot go with --webhook",
		"--webhook=":                                 "missing --webhook URL",
		"--webhook= --forward orders":                "for ever",
		"--webhook= --forward a/b":                   `--forward: "a/b" is not a legal topic name`,
		"--webhook= --forward billing.orders.hold":   "side topic",
		"--webhook= --forward wide --dedup memory":   "--dedup cannot go with --forward",
		"--webhook= --dispatch a=http://localhost":   "needs --dispatch-by",
		"--dispatch-by kind":                         "--dispatch-by needs --dispatch",
		"--dedup redis":                              "needs --dedup-redis-url",
		"--dedup-retention 1h":                       "--dedup-retention needs --dedup",
		"--dedup redis --broadcast":                  "only one worker",
	} {
		t.Run(flags, func(t *testing.T) {
			start(t, runArgs(addr, "http://"+addr, strings.Fields(flags)...)...).expectError(t, exitUsage, want)
		})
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
