package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func expectExported(t *testing.T, broker, flags, want string) {
	t.Helper()
	var got string
	for _, match := range regexp.MustCompile(`"value":"(.)"`).FindAllStringSubmatch(exportLines(t, broker, strings.Fields(flags)...), -1) {
		got += match[1]
	}
	if got != want {
		t.Errorf("export %s gives %q, want %q", flags, got, want)
	}
}

func TestExportRanges(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(3, "orders"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	broker := cluster.ListenAddrs()[0]
	var records []*kgo.Record
	for i, value := range "abcdef" {
		at := time.Date(2030, 1, 31, 9, i%3, 0, 0, time.UTC)
		records = append(records, &kgo.Record{Topic: "orders", Partition: int32(i / 3 * 2), Value: []byte{byte(value)}, Timestamp: at})
	}
	if err := newClient(t, broker, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}

	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.NotLeaderForPartition, Count: 2})
	for flags, want := range map[string]string{
		"":                            "abcdef",
		"-p 2,1,2":                    "def",
		"--from 1 --to 2":             "be",
		"--from 7":                    "",
		"--from 2030-01-31T09:01:00Z": "bcef",
		"--to 2030-01-31T09:01:00Z":   "ad",
		"--to 2031-01-01T00:00:00Z":   "abcdef",
		"--from 2031-01-01T00:00:00Z": "",
	} {
		expectExported(t, broker, flags, want)
	}
	expectText(t, exportLines(t, broker, "--positions"), `{"topic":"orders","partition":2,"offset":0,"timestamp":1896080400000,"key":null,"value":"d"`)
	start(t, "export", "-b", broker, "-t", "orders", "-p", "3").expectError(t, exitFailure, "no partition 3: use 0 to 2")
	start(t, "export", "-b", broker, "-t", "odrers").expectError(t, exitFailure, "odrers does not exist")

	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Partitions: []int32{2}, Err: kerr.OffsetOutOfRange})
	c := start(t, "export", "-b", broker, "-t", "orders")
	c.expectExit(t, exitFailure)
	expectText(t, c.stderr.String(), "incomplete after 3 records")
}

func TestExportShowsOnlyCommittedRecordsAndEnds(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	client := newClient(t, broker, kgo.TransactionalID("shop"), kgo.DefaultProduceTopic("orders"))
	for _, value := range []string{"a", "x", "b", "x", "open"} {
		err := client.BeginTransaction()
		if err == nil {
			err = client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr()
		}
		if err == nil && value != "open" {
			err = client.EndTransaction(t.Context(), value != "x")
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	expectExported(t, broker, "", "ab")
}
