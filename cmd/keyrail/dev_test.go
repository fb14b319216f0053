package main

import (
	"context"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const devListening = `listening on (127\.0\.0\.1:\d+)\.`

func TestDevSeedsAndCreatesTopics(t *testing.T) {
	t.Parallel()
	c := start(t, "dev", "--port", "0", "--topic", "orders,refunds", "--partitions", "3")
	client := newClient(t, c.stdout.await(t, devListening), kgo.AllowAutoTopicCreation())
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "asked-for"}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	topics, err := kadm.NewClient(client).ListTopics(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, topic := range []string{"orders", "refunds", "asked-for"} {
		if n := len(topics[topic].Partitions); n != 3 {
			t.Errorf("%s has %d partitions, want 3", topic, n)
		}
	}
	c.stop()
	c.expectExit(t, 0)
}

func TestDevWorksWithKcat(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	broker := start(t, "dev", "--port", "0").stdout.await(t, devListening)
	kcat := func(input string, args ...string) string {
		ctx, cancel := context.WithTimeout(t.Context(), stuckAfter)
		defer cancel()
		cmd := exec.CommandContext(ctx, "kcat", append([]string{"-q", "-b", broker, "-t", "orders"}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("kcat %v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	kcat("a:1\na:2\n", "-P", "-K:", "-H", "tenant=x")
	if got, want := kcat("", "-C", "-e", "-f", `%k %s %h\n`), "a 1 tenant=x\na 2 tenant=x\n"; got != want {
		t.Errorf("kcat read %q, want %q", got, want)
	}
}

func TestDevOnABusyPort(t *testing.T) {
	t.Parallel()
	_, port, _ := net.SplitHostPort(busyAddr(t))
	start(t, "dev", "--port", port).expectError(t, exitFailure, port, "--port")
}
