package main

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func readReference(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestReferenceHasEachSettingAndItsDefault(t *testing.T) {
	t.Parallel()
	_, tables, _ := strings.Cut(readReference(t), "## Worker settings")
	ofWorker, ofRoute, _ := strings.Cut(tables, "## Route settings")
	schema, documented := newSchema(), map[string]bool{}
	for text, inRoute := range map[string]bool{ofWorker: false, ofRoute: true} {
		for _, row := range regexp.MustCompile("(?m)^\\| `(.*?)` \\| (.*?) \\|").FindAllStringSubmatch(text, -1) {
			for name := range strings.SplitSeq(row[1], "`, `") {
				documented[name] = true
				f := schema.All.Lookup(name)
				if f == nil || inRoute != (schema.Route.Lookup(name) != nil) {
					t.Errorf("%s is no setting, or is in the wrong section", name)
					continue
				}
				off := slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue)
				if row[2] != "`"+f.DefValue+"`" && (!off || strings.HasPrefix(row[2], "`")) {
					t.Errorf("the default of %s is %q, not %s", name, f.DefValue, row[2])
				}
			}
		}
	}
	schema.All.VisitAll(func(f *pflag.Flag) {
		if !documented[f.Name] {
			t.Errorf("docs/configuration.md has no row for %s", f.Name)
		}
	})
}

func TestReferencesExampleRuns(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	client := newClient(t, broker)
	if _, err := kadm.NewClient(client).CreateTopics(t.Context(), 1, 1, nil, "notices", "refunds", "refunds-wide"); err != nil {
		t.Fatal(err)
	}
	notice := func(value string, headers ...string) *kgo.Record {
		r := headed(value, headers...)
		r.Topic = "notices"
		return r
	}
	if err := client.ProduceSync(t.Context(), headed("paid"), &kgo.Record{Topic: "refunds", Value: []byte("back")},
		notice("1", "kind=sms", "keyrail-id=1"), notice("again", "kind=sms", "keyrail-id=1"), notice("2", "kind=fax"), notice("3", "kind=email"),
	).FirstErr(); err != nil {
		t.Fatal(err)
	}
	calls := make(chan string, 100)
	url := startService(t, func(req *http.Request, body string) int {
		if calls <- req.URL.Path + " " + body; body == "paid" {
			return http.StatusConflict
		}
		return http.StatusOK
	})

	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(readReference(t))[1]
	file := saveAs(t, "keyrail.yaml", strings.ReplaceAll(example, "http://localhost:8080", url))
	c := start(t, "run", "--config", file, "--brokers", broker, "--listen", "127.0.0.1:0")
	want := []string{"/email 3", "/orders paid", "/ready ", "/sms 1"}
	var got []string
	for range want {
		got = append(got, receive(t, calls, "a call"))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the calls were %q, want %q", got, want)
	}
	forwarded := make(chan kgo.Fetches, 1)
	reader := newClient(t, broker, kgo.ConsumeTopics("refunds-wide"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	go func() { forwarded <- reader.PollFetches(t.Context()) }()
	if records := receive(t, forwarded, "a copy").Records(); len(records) != 1 || string(records[0].Value) != "back" {
		t.Errorf("forwarded %v", records)
	}
	c.stop()
	c.expectExit(t, 0)
	expectText(t, c.stderr.String(), `"succeeded":4,"retried":0,"held":0,"dead_lettered":0,"skipped":2`)
}
