package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/publish"
)

func produceLines(t *testing.T, broker, lines string, more ...string) *invocation {
	path := filepath.Join(t.TempDir(), "records.jsonl")
	if err := os.WriteFile(path, []byte(lines), 0o600); err != nil {
		t.Fatal(err)
	}
	return start(t, append([]string{"produce", "--brokers", broker, "--topic", "orders", path}, more...)...)
}

func exportLines(t *testing.T, broker string, more ...string) string {
	t.Helper()
	c := start(t, append([]string{"export", "--brokers", broker, "--topic", "orders"}, more...)...)
	c.expectExit(t, 0)
	return c.stdout.String()
}

func TestProduceAndExportRoundTrip(t *testing.T) {
	t.Parallel()
	const lines = `{"key":"order-1","value":"{\"note\":\"<é>\"}","headers":[{"key":"keyrail-id","value":"e1"}]}
{"key":null,"value":"","id":null}
{"key":"","value":null,"headers":[{"key":"h","value":null},{"key":"h","value":""},{"key_base64":"/g==","value_base64":"/w=="}],"id":null}
{"key_base64":"AP8=","value_base64":"7aCA","id":null}
`
	_, broker := startBroker(t)
	c := produceLines(t, broker, lines)
	c.expectExit(t, 0)
	expectText(t, c.stdout.String(), "sent 4 records to orders")
	if got := exportLines(t, broker); got != lines {
		t.Errorf("exported\n%s", got)
	}
}

func TestProduceNamesABadLineAndCanGoOn(t *testing.T) {
	t.Parallel()
	const lines = "{\"value\": \"a\"}\n\n{\"value\": \"b\"}\n{\"value\": c}\n{\"value\": \"d\"}\n"
	_, broker := startBroker(t)
	c := produceLines(t, broker, lines)
	c.expectExit(t, exitFailure)
	expectText(t, c.stderr.String(), "keyrail: line 4: it is not valid JSON", "sent 2 records; go on with --from-line 4\n")

	produceLines(t, broker, strings.Replace(lines, " c}", ` "c"}`, 1), "--from-line", "4").expectExit(t, 0)
	exported := strings.Split(exportLines(t, broker), "\n")
	if len(exported) != 5 {
		t.Fatalf("exported %q", exported)
	}
	for i, value := range []string{"a", "b", "c", "d"} {
		expectText(t, exported[i], `"value":"`+value+`"`, retrytopics.ID)
	}
}

func TestProduceReportsTheBrokersRefusal(t *testing.T) {
	t.Parallel()
	cluster, broker := startBroker(t)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	c := produceLines(t, broker, strings.Repeat("{\"value\": 1}\n", 3))
	c.expectExit(t, exitFailure)
	expectText(t, c.stderr.String(), "line 1:", "grant the right", "sent 0 records")
}

func TestProduceStreamsShowsProgressAndCanBeInterrupted(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	in, feed := io.Pipe()
	defer feed.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	o := produceOptions{topic: "orders", fromLine: 1}
	o.publisher.Brokers, o.publisher.MaxRecordBytes = []string{broker}, publish.DefaultMaxRecordBytes
	c, result := newInvocation(t), make(chan error, 1)
	go func() { result <- o.run(ctx, in, c.stdout, c.stderr) }()

	if _, err := io.WriteString(feed, "{\"value\": 1}\n{\"val"); err != nil {
		t.Fatal(err)
	}
	newClient(t, broker, kgo.ConsumeTopics("orders")).PollFetches(t.Context())
	c.stderr.await(t, "sent 1 record so far")
	interrupt()
	if err := receive(t, result, "produce to stop"); err == nil || err.Error() != "line 2: interrupted; sent 1 record; go on with --from-line 2" {
		t.Errorf("got %v", err)
	}
}

func TestSendingCommandsRefuseBadFlags(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"produce -t orders":                           "missing --brokers",
		"produce -b 127.0.0.1:1":                      "missing --topic",
		"produce -b 127.0.0.1:1 -t a/b":               "not a legal topic",
		"produce -b 127.0.0.1:1 -t a x y":             "2 files",
		"produce -b 127.0.0.1:1 -t a --rate -1":       "--rate is -1",
		"produce -b 127.0.0.1:1 -t a --from-line 0":   "counted from 1",
		"export -b 127.0.0.1:1 -t a --from yesterday": "use an offset, or a time",
		"export -b 127.0.0.1:1 -t a --from 9 --to 3":  "--from is after --to",
		"outbox -b 127.0.0.1:1 --table a.b.c":         "SCHEMA.TABLE",
		"outbox -b 127.0.0.1:1 --max-record-bytes 0":  "--max-record-bytes is 0",
	} {
		start(t, strings.Fields(line)...).expectError(t, exitUsage, want)
	}
}
