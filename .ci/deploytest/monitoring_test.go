package deploytest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A trouble is a group with one worker, which reads "payments".
type trouble struct {
	group  string
	status int // the webhook's answer
	flags  []string
	alerts []string // all that it must raise, in order
}

var troubles = []trouble{
	// The dashboard opens on the first name. No call for "orders" ever returns.
	{"billing", 200, []string{"--topic=orders", "--timeout=1h"}, []string{"KeyrailBacklog", "KeyrailDelayed", "KeyrailRecordStuck"}},
	{"expired", 200, nil, []string{"KeyrailRecordsExpired"}},
	{"fuse", 422, []string{"--fuse-dead-letters=1"}, []string{"KeyrailDeadLetters", "KeyrailFuseBlown"}},
	{"gone", 200, nil, []string{"KeyrailNoWorkers"}},
	{"halted", 422, []string{"--side-topics=none"}, []string{"KeyrailPartitionHalted"}},
	{"healthy", 200, nil, nil},
	{"outage", 503, nil, []string{"KeyrailOutage"}},
	{"parked", 422, []string{"--park"}, []string{"KeyrailDeadLetters", "KeyrailKeysParked"}},
	{"paused", 200, nil, []string{"KeyrailLeftPaused"}},
}

// The groups that their trouble has stopped. Whether each is also delayed
// depends on which records it had tried by then.
var stopped = []string{"fuse", "halted", "outage"}

// startWebhook answers /N with the status N.
func startWebhook(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		if r.Header.Get("Keyrail-Topic") == "orders" {
			<-t.Context().Done()
		}
		w.WriteHeader(must(strconv.Atoi(r.URL.Path[1:])))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func produce(t *testing.T, client *kgo.Client, topic string, n int, age time.Duration) {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Key: fmt.Append(nil, i), Value: []byte("{}"), Timestamp: time.Now().Add(-age)}
	}
	check(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

// expire deletes the first record of "payments", which group is about to read.
func expire(t *testing.T, client *kgo.Client, group string) {
	at := func(offset int64) (offsets kadm.Offsets) {
		offsets.AddOffset("payments", 0, offset, -1)
		return offsets
	}
	admin := kadm.NewClient(client)
	check(t, admin.CommitAllOffsets(t.Context(), group, at(0)))
	check(t, must(admin.DeleteRecords(t.Context(), at(1))).Error())
}

// startTroubles returns a Prometheus that scrapes a worker in each trouble.
func startTroubles(t *testing.T) prometheus {
	broker, webhook := startBroker(t, keyrail, "orders", "payments"), startWebhook(t)
	client := connect(t, broker)
	produce(t, client, "orders", 12_000, time.Hour)
	produce(t, client, "payments", 3, time.Minute)
	expire(t, client, "expired")

	var targets []string
	workers := map[string]*process{}
	for _, tr := range troubles {
		args := []string{"run", "--brokers", broker, "--group", tr.group, "--topic=payments", "--listen=127.0.0.1:0", "--webhook", fmt.Sprint(webhook, "/", tr.status)}
		workers[tr.group] = start(t, []string{"GOMEMLIMIT=448MiB"}, keyrail, append(args, tr.flags...)...)
		targets = append(targets, listenAddress(t, workers[tr.group]))
	}
	p := startPrometheus(t, targets...)
	p.await(t, fmt.Sprint("count(keyrail_partition_recovering == 0) == ", len(troubles)+1))

	workers["gone"].stop(t)
	start(t, nil, keyrail, "pause", "--brokers", broker, "--group=paused", "--topic=payments", "--yes").succeeds(t)
	// A rate needs a rise between two scrapes.
	produce(t, client, "payments", 3, time.Minute)
	p.await(t, `rate(keyrail_record_latency_seconds_count{group="billing"}[10m]) > 0`)
	return p
}

func TestQueriesOnARealPrometheus(t *testing.T) {
	var scalerQuery string
	for _, trigger := range kustomize(t, inRepo("deploy/kubernetes/overlays/keda-prometheus")).scaler.Spec.Triggers {
		scalerQuery = trigger.Metadata["query"]
	}
	t.Parallel()
	p := startTroubles(t)

	// An alert that is pending counts: promtool's tests cover how long each waits.
	t.Run("each trouble raises its alerts and no others", func(t *testing.T) {
		eventually(t, func() error {
			for _, tr := range troubles {
				var got []string
				for _, s := range p.query(t, fmt.Sprintf(`count by (alertname) (ALERTS{namespace="shop", group=%q})`, tr.group)) {
					if alert := s.Labels["alertname"]; alert != "KeyrailDelayed" || !slices.Contains(stopped, tr.group) {
						got = append(got, alert)
					}
				}
				if slices.Sort(got); !slices.Equal(got, tr.alerts) {
					return fmt.Errorf("%s has the alerts %v, want %v", tr.group, got, tr.alerts)
				}
			}
			return nil
		})
	})
	t.Run("alert rules", func(t *testing.T) {
		for _, r := range alertRules(t) {
			p.expectNamesExist(t, r.Expr+" "+r.Annotations.Summary)
			p.query(t, r.Expr)
		}
	})
	t.Run("dashboard", func(t *testing.T) { expectDashboardFilled(t, p) })
	t.Run("KEDA counts only what more pods could run", func(t *testing.T) {
		p.expectNamesExist(t, scalerQuery)
		p.await(t, scalerQuery+" > 10000")
		for _, group := range append([]string{"paused"}, stopped...) {
			p.await(t, fmt.Sprintf("keyrail_partition_runnable_records{group=%q}", group))
			query := strings.NewReplacer(`"billing"`, strconv.Quote(group), `"orders"`, `"payments"`).Replace(scalerQuery)
			if result := p.query(t, query); len(result) > 0 {
				t.Errorf("%s has a backlog of %s", group, result[0].value())
			}
		}
	})
}
