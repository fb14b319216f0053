package main

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

func billing(broker string, more ...string) []string {
	return append([]string{"--brokers", broker, "--group", "billing", "--topic", "orders"}, more...)
}

func expectFinding(t *testing.T, c checkup, verdict admin.Verdict, subject, text string) {
	t.Helper()
	if !slices.ContainsFunc(c.Findings, func(f finding) bool {
		return f.Verdict == verdict && strings.Contains(f.Subject, subject) && strings.Contains(f.Text, text)
	}) {
		t.Errorf("no %s for %q with %q in %+v", verdict, subject, text, c.Findings)
	}
}

// makeTopic makes one that keeps its records, but for settings, each given as "key=value".
func makeTopic(t *testing.T, client *kgo.Client, name string, partitions int32, settings ...string) {
	t.Helper()
	configs := map[string]*string{"retention.ms": new("-1")}
	for key, value := range splitPairs(settings) {
		configs[key] = &value
	}
	_, err := kadm.NewClient(client).CreateTopic(t.Context(), partitions, 1, configs, name)
	noError(t, err)
}

func TestDoctorReportsEveryFault(t *testing.T) {
	t.Parallel()
	cluster, broker := startBroker(t)
	client := newClient(t, broker)
	makeTopic(t, client, "wide", 2)
	makeTopic(t, client, "billing.wide.hold", 1)
	makeTopic(t, client, "billing.orders.retry.1s", 1, "cleanup.policy=compact", "retention.ms=1000", "message.timestamp.type=LogAppendTime")
	makeTopic(t, client, "billing.orders.hold", 1)
	noError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "billing.orders.hold"}).FirstErr())
	cluster.ControlKey(kmsg.EndTxn.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		resp := req.ResponseKind().(*kmsg.EndTxnResponse)
		resp.ErrorCode = kerr.UnsupportedForMessageFormat.Code
		return resp, nil, true
	})

	c := runDoctor(t, exitFailure, billing(broker, "--topic", "wide,typo", "--retry", "1s"))
	for text, subject := range map[string]string{
		"compacted": "orders.retry.1s", "retention.ms=1000": "orders.retry.1s", "CreateTime": "orders.retry.1s",
		"did not write": "orders.hold", "has 1 partitions": "wide.hold", "does not exist": "typo", "do not work": "transactions",
	} {
		expectFinding(t, c, admin.Problem, subject, text)
	}
	expectFinding(t, c, admin.Warning, "orders.hold", "set it to 16842752")
	expectFinding(t, c, admin.Warning, "typo.hold", "no telling")
}

func TestDoctorTriesTheAdvertisedAddress(t *testing.T) {
	t.Parallel()
	cluster, broker := startBroker(t)
	closed := closedAddr(t)
	host, port, _ := net.SplitHostPort(closed)
	number, _ := strconv.Atoi(port)
	cluster.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		resp := req.ResponseKind().(*kmsg.MetadataResponse)
		resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 7, Host: host, Port: int32(number)}}
		return resp, nil, true
	})
	expectFinding(t, runDoctor(t, exitFailure, billing(broker)), admin.Problem, "broker 7", closed+", from its advertised.listeners")
}

func TestDoctorListsTopicsAndACLsWithoutABroker(t *testing.T) {
	t.Parallel()
	file := saveAs(t, "file", "group: billing\nroutes:\n  - topic: orders\n    retry: 1s\n  - topic: audit\n    side-topics: none\n")
	c := start(t, "doctor", "--brokers", closedAddr(t), "--config", file)
	c.expectError(t, exitFailure, "a worker could not run", "cannot reach Kafka")
	text := show.OneLine(c.stdout.String())
	expectText(t, text, "billing.orders.retry.1s unknown as orders", "retention.ms=-1",
		"worker topic audit literal Read", "worker topic billing.orders.retry. prefixed Read,Write,DescribeConfigs",
		"operator transactional-id billing.keyrail.dlq.orders literal Write")
	if strings.Contains(text, "billing.audit") || strings.Count(text, "worker group billing literal") != 1 {
		t.Error("the list has more than the routes need")
	}
}

func TestBroadcastNeedsOnlyItsTopic(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	c := runDoctor(t, 0, []string{"-b", broker, "-t", "orders", "--broadcast"})
	if len(c.Topics) > 0 || len(c.ACLs) != 1 || c.ACLs[0].Name != "orders" {
		t.Errorf("got %+v", c)
	}
}

func TestDoctorsScriptKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	const name = `-a b'"$HOME;*\` + "`echo`"
	flags := []string{"doctor", "--commands", "-b", broker, "-t", "orders", "--side-topics", "none", "--worker-principal", "User:" + name}
	c := startWith(t, flags, []string{"--group=" + name})
	c.expectExit(t, 0)
	if commands, err := interpret(t, c.stdout.String()); err == nil || len(commands) > 0 {
		t.Errorf("with no operator, the script ran %q", commands)
	}
	commands, err := interpret(t, c.stdout.String(), "OPERATOR_PRINCIPAL=User:on call")
	noError(t, err)
	for _, want := range []string{"--group=" + name, "--allow-principal=User:" + name, "--allow-principal=User:on call"} {
		if !slices.Contains(slices.Concat(commands...), want) {
			t.Errorf("no word %q in %q", want, commands)
		}
	}
	startWith(t, flags, []string{"--group", "a\x1b[2J"}).expectError(t, exitFailure, "cannot be printed")
}

func TestNameClashFollowsTheTemplate(t *testing.T) {
	t.Parallel()
	for template, pair := range map[string]struct{ group, topic, otherGroup, side string }{
		"{group}.{topic}.{kind}":   {"a", "b.c", "a.b", "a.b.c.hold"},
		"x.{kind}.{topic}-{group}": {"b-c", "a", "c", "x.control.a-b-c"},
	} {
		_, broker := startBroker(t)
		client := newClient(t, broker)
		makeTopic(t, client, pair.topic, 1)
		makeTopic(t, client, pair.side, 1)
		var commits kadm.Offsets
		commits.AddOffset(pair.side, 0, 0, -1)
		noError(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), pair.otherGroup, commits))

		flags, want := []string{"-b", broker, "-g", pair.group, "-t", pair.topic, "--side-topic-template", template}, `belongs to group "`+pair.otherGroup
		expectFinding(t, runDoctor(t, exitFailure, flags), admin.Problem, "group", want)
		startWith(t, []string{"topics", "create", "--yes"}, flags).expectError(t, exitFailure, want)
		startWith(t, []string{"run", "--forward", "orders"}, flags).expectError(t, exitFailure, want)
	}
}
