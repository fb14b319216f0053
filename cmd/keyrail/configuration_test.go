package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/settings"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// configOf returns what run would give the worker, without what cannot be compared.
func configOf(t *testing.T, args ...string) (cfg worker.Config) {
	t.Helper()
	var o runOptions
	cmd := &cobra.Command{SilenceUsage: true, RunE: func(*cobra.Command, []string) (err error) {
		cfg, _, err = o.runnableConfig(slog.Default())
		return err
	}}
	o.addFlags(cmd)
	addConfiguration(cmd)
	cmd.SetArgs(append([]string{}, args...))
	if err := cmd.Execute(); err != nil {
		t.Fatal(err)
	}
	cfg.Logger, cfg.ClientOptions = nil, nil
	for i := range cfg.Routes {
		cfg.Routes[i].Handler = nil
	}
	return cfg
}

func TestEachSourceReachesTheWorkersConfig(t *testing.T) {
	given := map[string]string{
		"brokers": "localhost:1,[::1]:2", "group": "g", "side-topic-template": "x.{topic}.{group}.{kind}", "shared-concurrency": "010",
		"balancer": "server-side", "session-timeout": "6s", "drain-timeout": "7s", "checkpoint-interval": "8s",
		"max-buffered-bytes": "9Mi", "max-waiting-keys": "10_000", "max-record-bytes": "2 MB",
		"topic": "a", "forward": "b", "timeout": "3s", "order": "none", "priority": "4", "rate-limit": "0.5", "rate-limit-scope": "group",
		"retry": "1s..3s", "retry-limit": "forever", "retry-immediate": "2", "retry-jitter": "0", "dead-letter-retention": "7d",
		"disable-outage-guard": "true", "fuse-dead-letters": "5", "fuse-ratio": "0.25", "fuse-window": "2m",
		"scheduled": "true", "allow-defer": "true", "horizon": "2h", "max-age": "1h",
	}
	want := worker.Config{
		Brokers: []string{"localhost:1", "[::1]:2"}, Group: "g", SideTopicTemplate: "x.{topic}.{group}.{kind}", SharedConcurrency: 10,
		Balancer: worker.BalanceServerSide, SessionTimeout: 6 * time.Second, DrainTimeout: 7 * time.Second, CheckpointInterval: 8 * time.Second,
		MaxBufferedBytes: 9 << 20, MaxWaitingKeys: 10_000, MaxRecordBytes: 2e6,
		Routes: []worker.Route{{
			Topic: "a", Outputs: []string{"b"}, Timeout: 3 * time.Second, Order: worker.OrderNone, Priority: 4,
			RateLimit:           worker.RateLimit{PerSecond: 0.5, WholeGroup: true},
			Retry:               retrytopics.Exponential(time.Second, 3*time.Second, retrytopics.Forever).WithImmediate(2).WithJitter(0),
			DeadLetterRetention: 7 * 24 * time.Hour, DisableOutageGuard: true, Fuse: worker.Fuse{DeadLetters: 5, Ratio: 0.25, Window: 2 * time.Minute},
			Scheduled: true, AllowDefer: true, Horizon: 2 * time.Hour, MaxAge: time.Hour,
		}},
	}
	expect := func(source string, got worker.Config) {
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", source, got, want)
		}
	}
	var flags []string
	var file string
	for name, value := range given {
		flags, file = append(flags, "--"+name+"="+value), file+name+": "+value+"\n"
	}
	expect("flags", configOf(t, flags...))
	expect("file", configOf(t, "--config", saveAs(t, "k.yaml", file)))
	for name, value := range given {
		t.Setenv(settings.Variable(name), value)
	}
	expect("variables", configOf(t))
}

func TestRoutesOverrideTheFilesDefaults(t *testing.T) {
	t.Parallel()
	file := saveAs(t, "k.yaml", `
brokers: localhost:1
group: g
webhook: http://localhost
retry: [2s]
horizon: 1h
shared-concurrency: 8
priority: {b: 9}
routes:
  - {topic: [a, b], scheduled: true, park: true}
  - {topic: c, forward: out, retry: [], concurrency: 3, delay: 1m}
  - {topic: d, retry: null, at-most-once: true}
  - {topic: e, side-topics: none, skip-failed: true, priority: 2}`)
	twoSeconds := retrytopics.List(2 * time.Second)
	want := []worker.Route{
		{Topic: "a", Retry: twoSeconds, Scheduled: true, Park: true},
		{Topic: "b", Retry: twoSeconds, Scheduled: true, Park: true, Priority: 9},
		{Topic: "c", Retry: retrytopics.List(), Outputs: []string{"out"}, Concurrency: 3, Delay: time.Minute},
		{Topic: "d", AtMostOnce: true},
		{Topic: "e", Retry: twoSeconds, SideTopics: worker.NoSideTopics, SkipFailed: true, Priority: 2},
	}
	for i := range want {
		want[i].Timeout, want[i].Horizon, want[i].Fuse.Window = 30*time.Second, time.Hour, time.Minute
	}
	if got := configOf(t, "--config", file).Routes; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	for _, i := range []int{1, 3} {
		if got := configOf(t, "--config", file, "--topic", want[i].Topic).Routes; !reflect.DeepEqual(got, want[i:i+1]) {
			t.Errorf("--topic chose %+v, want %+v", got, want[i])
		}
	}
}

func TestEveryFieldOfTheLibraryHasASetting(t *testing.T) {
	t.Parallel()
	needGo := []string{"Logger", "Registerer", "TracerProvider", "Propagator", "ClientOptions", "Handler", "Batch"}
	schema := newSchema()
	var visit func(prefix string, of reflect.Type)
	visit = func(prefix string, of reflect.Type) {
		for field := range of.Fields() {
			name := prefix + field.Name
			switch flag, ok := flagOf[name]; {
			case slices.Contains(needGo, name) || name == "Routes":
			case !ok && field.Type.Kind() == reflect.Struct:
				visit(name+".", field.Type)
			case !ok || schema.All.Lookup(strings.Fields(flag)[0][2:]) == nil:
				t.Errorf("%s needs a flag of run and an entry in flagOf, or a place in needGo", name)
			}
		}
	}
	visit("", reflect.TypeFor[worker.Config]())
	visit("", reflect.TypeFor[worker.Route]())
}

type checkedSetting struct {
	Value  string
	Values []string
	From   string
}

func checkAsJSON(t *testing.T, args ...string) (report struct {
	Worker map[string]checkedSetting
	Routes []map[string]checkedSetting
},
) {
	t.Helper()
	c := start(t, append([]string{"config", "check", "--json"}, args...)...)
	c.expectExit(t, 0)
	if err := json.Unmarshal([]byte(c.stdout.String()), &report); err != nil {
		t.Fatal(err)
	}
	return report
}

func TestFlagsWinOverVariablesOverRoutesOverTheTopLevel(t *testing.T) {
	file := saveAs(t, "k.yaml", `brokers: [file:1, file:2]
group: file
webhook: http://localhost
concurrency: 1
timeout: 1s
max-age: 1s
delay: 1s
routes:
  - {topic: a, concurrency: 2, timeout: 2s, max-age: 2s}`)
	for name, value := range map[string]string{"CONFIG": file, "BROKERS": "variable:1", "GROUP": "variable", "CONCURRENCY": "3", "TIMEOUT": "3s"} {
		t.Setenv("KEYRAIL_"+name, value)
	}
	report := checkAsJSON(t, "-g", "flag", "--concurrency", "4")
	got := maps.Clone(report.Worker)
	maps.Copy(got, report.Routes[0])
	for name, want := range map[string]checkedSetting{
		"brokers":     {Values: []string{"variable:1"}, From: "KEYRAIL_BROKERS"},
		"group":       {Value: "flag", From: "--group"},
		"concurrency": {Value: "4", From: "--concurrency"},
		"timeout":     {Value: "3s", From: "KEYRAIL_TIMEOUT"},
		"max-age":     {Value: "2s", From: file + ":9"},
		"delay":       {Value: "1s", From: file + ":7"},
		"order":       {Value: "key", From: "default"},
	} {
		if !reflect.DeepEqual(got[name], want) {
			t.Errorf("%s is %+v, want %+v", name, got[name], want)
		}
	}
}

func TestMistakeIsToldByWhatTheUserTyped(t *testing.T) {
	t.Chdir(t.TempDir())
	const top = "brokers: localhost:1\ngroup: g\nwebhook: http://localhost\n"
	numbered := func(format string, n int) string {
		var text []byte
		for i := range n {
			text = fmt.Appendf(text, format, i)
		}
		return string(text)
	}
	for _, c := range []struct{ file, variable, want string }{
		{"topic: a\nyes: true", "", `k.yaml:5: unknown key "yes"`},
		{"topic: a\nretry:\n- 1s\n- 30", "", `k.yaml:7: retry is "30": "30" is not a delay`},
		{"topic: a\nmax-waiting-keys: 0", "", `k.yaml:5: max-waiting-keys is "0": use more than zero`},
		{"topic: a\nsession-timeout: 2h", "", "k.yaml:5: session-timeout is 2h0m0s: use 100ms to 1h0m0s ("},
		{"topic: a", "SESSION_TIMEOUT=2h", "KEYRAIL_SESSION_TIMEOUT is 2h0m0s"},
		{"topic: a", "PARK=2", `KEYRAIL_PARK is "2": use true or false`},
		{"topic: a\ntimeout: soon", "TIMEOUT=1s", `k.yaml:5: timeout is "soon"`},
		{"", "", "missing --topic NAME, as a flag, a variable or a key of k.yaml"},
		{"topic: a", "GROUP=my group", "KEYRAIL_GROUP is part of the side topics' names"},
		{"topic: a\nfilter: [" + numbered("a=%d,", 1001) + "]", "", "k.yaml:5: filter has 1001 values: use at most 1000"},
		{"", "TOPIC=" + numbered("t%d,", 1001), `KEYRAIL_TOPIC is "t0,t1,`},
		{"routes:\n" + numbered("- topic: t%d\n", 1001), "", "k.yaml:1005: more than 1000 topics"},
		{"topic: a\nlisten: 9464", "", `k.yaml:5: listen is "9464"`},
		{"topic: a\nsasl-mechanism: plain", "", "k.yaml:5: sasl-mechanism plain would show"},
		{"topic: a\nwebhook-ready: ready", "", "k.yaml:5: webhook-ready: the webhook's ready URL"},
		{"topic: a\nwebhook-status:\n  409: done\n  410: gone", "", "k.yaml:7: webhook-status"},
		{"topic: a\nwebhook-secret-file: absent", "", "k.yaml:5: webhook-secret-file: open absent"},
		{"topic: a\nroutes:\n- topic: b", "", "k.yaml:4: topic cannot go with routes"},
		{"routes:\n- topic: a\n- concurrency: 2", "", "k.yaml:6: the route has no topic"},
		{"routes:\n- topic: a\n- topic: [b, a]", "", `k.yaml:6: the topic "a" already has a route, at k.yaml:5`},
		{"routes:\n- topic: a\n- topic: b\n  webhook: null", "", "route b: missing --webhook URL"},
		{"routes:\n- {topic: a, scheduled: true}\n- {topic: b, horizon: 1h}", "", "route b: k.yaml:6: horizon needs --scheduled"},
		{"routes:\n- topic: a\n- topic: b\n  park: true", "ORDER=none", "route b: k.yaml:7: park keeps a key's records in the hold topic: " +
			"use --order key and --side-topics all (--order is from KEYRAIL_ORDER)"},
	} {
		t.Run(c.want, func(t *testing.T) {
			if name, value, ok := strings.Cut(c.variable, "="); ok {
				t.Setenv("KEYRAIL_"+name, value)
			}
			if err := os.WriteFile("k.yaml", []byte(top+c.file), 0o600); err != nil {
				t.Fatal(err)
			}
			start(t, "config", "check", "--config", "k.yaml").expectError(t, exitUsage, "keyrail: "+c.want)
			start(t, "run", "--config", "k.yaml").expectError(t, exitUsage, "keyrail: "+c.want)
		})
	}
}

func TestLikelyMistakesGetWarnings(t *testing.T) {
	t.Setenv("KEYRAIL_CONCURENCY", "8")
	t.Setenv("KEYRAIL_PORT", "tcp://127.0.0.1:9464")
	_, broker := startBroker(t)
	args := runArgs(broker, "http://"+closedAddr(t), "--filter", "kind=sms,email")
	check := start(t, append([]string{"config", "check"}, args[1:]...)...)
	check.expectExit(t, 0)
	expectText(t, check.stdout.String(), `"kind=sms,email"`)
	for _, c := range []*invocation{check, start(t, args...)} {
		c.stderr.await(t, `^.*did you mean KEYRAIL_CONCURRENCY\?.*\n.*one value with a comma`)
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	t.Parallel()
	const signing = "whsec_PRIVATEaaaaaaaaaaaaaaaaaaaaaaaaa"
	check := []string{"config", "check", "--config", saveAs(t, "k.yaml", `
brokers: localhost:1
group: g
tls: true
sasl-mechanism: oauthbearer
oauth-token-url: https://localhost/token?key=PRIVATE
oauth-client-id: me
oauth-client-secret: PRIVATE
oauth-param: {assertion: PRIVATE}
oauth-extension: {pool: PRIVATE}
webhook-secret: `+signing+`
webhook-header: ["X-Key: PRIVATE==", X-Other=PRIVATE]
routes:
  - {topic: a, webhook: "http://PRIVATE:PRIVATE@localhost/a?PRIVATE", webhook-ready: "/ready?key=PRIVATE"}
  - {topic: b, dispatch-by: kind, dispatch: {x: "http://localhost/b?k=PRIVATE"}, dedup: redis, dedup-redis-url: "redis://:PRIVATE@localhost:1"}`)}
	for flags, status := range map[string]int{
		"": 0, "--json": 0,
		"--webhook-secret PRIVATE": exitUsage, "--webhook-header PRIVATE": exitUsage, "--webhook-header A=Bearer PRIVATE": exitUsage,
		"--webhook-header-file PRIVATE": exitUsage, "--oauth-extension PRIVATE": exitUsage, "--sasl-password PRIVATE": exitUsage,
		"-t a --webhook u:PRIVATE@localhost": exitUsage, "-t b --dispatch http://localhost?PRIVATE=1": exitUsage,
		"-t b --dedup-redis-url redis://:PRIVATE/@localhost": exitUsage, "--brokers ssl://u:PRIVATE@localhost:1": exitUsage,
	} {
		t.Run(flags, func(t *testing.T) {
			c := start(t, slices.Concat(check, strings.Fields(flags))...)
			c.expectExit(t, status)
			if strings.Contains(c.stdout.String()+c.stderr.String(), "PRIVATE") {
				t.Error("a secret is shown")
			}
			if status == 0 {
				expectText(t, c.stdout.String(), "http://(hidden)@localhost/a?(hidden)", "X-Key=(hidden)", "k.yaml:11")
			}
		})
	}
}

// Each command gets a variable for every flag that it has, and must take only
// those that mean what they mean to run.
func TestCommandsTakeOnlyTheSettingsThatAreForThem(t *testing.T) {
	common, schema := new(cobra.Command), newSchema()
	new(connection).addFlags(common)
	new(logOptions).addFlags(common)
	eachCommand(newRootCommand(), func(cmd *cobra.Command) {
		if cmd.Flags().Lookup("config") == nil {
			if cmd.Runnable() && !cmd.HasSubCommands() && !slices.Contains([]string{"bench", "demo", "dev"}, cmd.Name()) {
				t.Errorf("%s has no --config", cmd.CommandPath())
			}
			return
		}
		t.Run(cmd.CommandPath(), func(t *testing.T) {
			cmd.Flags().VisitAll(func(f *pflag.Flag) { t.Setenv(settings.Variable(f.Name), "x") })
			t.Setenv(configVariable, "")
			c := addConfigFlag(cmd)
			if err := c.load(); err != nil {
				t.Fatal(err)
			}
			ofWorker := slices.Contains([]string{"run", "check", "doctor", "create"}, cmd.Name())
			cmd.Flags().VisitAll(func(f *pflag.Flag) {
				want := common.Flags().Lookup(f.Name) != nil || f.Name == "group" || f.Name == "side-topic-template" ||
					ofWorker && schema.All.Lookup(f.Name) != nil
				if _, got := c.taken()[f.Name]; got != want || got && slices.Contains([]string{"yes", "dry-run", "json"}, f.Name) {
					t.Errorf("--%s is taken from its variable: %v", f.Name, got)
				}
			})
		})
	})
}

func TestOneFileServesOtherCommands(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	file := saveAs(t, "k.yaml", "brokers: "+broker+"\ngroup: billing\nmax-record-bytes: 16MiB\nroutes:\n- topic: orders")
	lines := saveAs(t, "records.jsonl", `{"key":"a","value":"paid"}`)
	start(t, "produce", "--config", file, lines).expectError(t, exitUsage, "--topic")
	start(t, "produce", "--config", file, "-t", "orders", lines).expectExit(t, 0)
	c := start(t, "export", "--config", file, "-t", "orders")
	c.expectExit(t, 0)
	expectText(t, c.stdout.String(), "paid")

	several := saveAs(t, "k.yaml", "brokers: "+broker+"\ngroup: g\nside-topic-template: x{group}{topic}{kind}\nroutes:\n- topic: a\n- topic: b")
	for args, want := range map[string]string{
		file:              "billing.orders.dlq",
		several + " -t b": "xgbdlq",
		several:           "the settings have several topics (a, b): choose one with --topic",
	} {
		var o target
		var got string
		cmd := &cobra.Command{RunE: func(*cobra.Command, []string) error { got = o.names.DLQ(); return nil }}
		o.addFlags(cmd)
		addConfiguration(cmd)
		cmd.SetArgs(strings.Fields("--config " + args))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		if err := cmd.Execute(); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}
