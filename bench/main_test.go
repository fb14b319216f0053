package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/results"
	"github.com/keyrail/keyrail/bench/internal/runner"
)

// The runner starts its own executable as each child, which here is the test's.
func TestMain(m *testing.M) {
	if os.Getenv(runner.ChildVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestOrderCheckRunsAndLeavesOnlyResults(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	broker, dir := cluster.ListenAddrs()[0], t.TempDir()
	path := filepath.Join(dir, "results.json")
	if err := (results.Set{"empty": {Scale: 3}}).Save(path); err != nil {
		t.Fatal(err)
	}

	// Spring is not built in dir, so it stands for a contestant that fails.
	var log strings.Builder
	err = execute(t.Context(), []string{
		"-brokers", broker, "-out", dir, "-jvm", dir, "-workloads", "order", "-contestants", "keyrail,spring,bare,lanes", "-scale", "0.2",
	}, io.Discard, &log)
	if err == nil || err.Error() != "a contestant failed in order" {
		t.Fatalf("got %v after:\n%s", err, &log)
	}

	all, err := results.Load(path)
	if err != nil || all["empty"].Scale != 3 {
		t.Errorf("another workload's run was not kept: %v", err)
	}
	run := all["order"]
	for _, who := range []contestants.Name{contestants.Keyrail, contestants.Bare, contestants.Lanes} {
		if !(run.Median(who, results.FailedCalls) > 0) || run.Median(who, results.OutOfOrder) != 0 || run.Median(who, results.Lost) != 0 {
			t.Errorf("%s: %v, failure %q", who, run.Samples[who], run.Failures[who])
		}
	}
	if !strings.Contains(run.Failures[contestants.Spring], "mvn package") {
		t.Errorf("spring's failure is %q", run.Failures[contestants.Spring])
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(broker))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if topics, err := kadm.NewClient(client).ListTopics(t.Context()); err != nil || len(topics) != 1 || !topics.Has("orders") {
		t.Errorf("the topics left are %v, error %v; want only orders", topics.Names(), err)
	}
}

func TestMistakesInFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-workloads zipf":                       `no workload matches "zipf"`,
		"-contestants franz":                    `no contestant is called "franz"`,
		"-workloads deploy -contestants sarama": "none of those contestants",
		"-repeats 0":                            "-repeats is 0",
		"-scale NaN":                            "-scale is NaN",
		"empty":                                 "unexpected argument",
	} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
