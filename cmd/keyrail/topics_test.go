package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

var createTopics = []string{"topics", "create"}

// expectTopics asks a new client, which has nothing in its cache.
func expectTopics(t *testing.T, broker string, partitions int, want string) {
	t.Helper()
	topics, err := kadm.NewClient(newClient(t, broker)).ListTopics(t.Context())
	noError(t, err)
	names := slices.DeleteFunc(topics.Names(), func(name string) bool { return len(topics[name].Partitions) != partitions })
	if got := strings.Join(names, " "); got != want {
		t.Fatalf("the topics with %d partitions are %q, want %q", partitions, got, want)
	}
}

func TestTopicsCreateAsksFirstAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	args := slices.Concat(createTopics, billing(broker, "--retry", "1s", "--side-topic-template", "{kind}.{group}.{topic}"))
	dry := start(t, append(args, "--dry-run", "--json")...)
	dry.expectExit(t, 0)
	expectText(t, dry.stdout.String(), `{"changed":false,"topics":[{"name":"retry.1s.billing.orders","source":"orders","state":"missing","partitions":1,`)
	startAnswering(t, "n\n", args...).expectExit(t, exitFailure)
	expectTopics(t, broker, 1, "orders")

	startAnswering(t, "y\n", args...).expectExit(t, 0)
	expectTopics(t, broker, 1, "control.billing.orders dlq.billing.orders hold.billing.orders orders retry.1s.billing.orders")
	expectNothingWrong(t, runDoctor(t, 0, args[2:]))
	again := startAnswering(t, "", args...)
	again.expectExit(t, 0)
	expectText(t, again.stdout.String(), "nothing to create")
}

func TestTopicsCreateChangesNothingBesideAnUnfitTopic(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	makeTopic(t, newClient(t, broker), "billing.orders.dlq", 1, "cleanup.policy=compact")
	startWith(t, createTopics, billing(broker, "--yes")).expectError(t, exitFailure, "set cleanup.policy=delete", "nothing was changed")
	expectTopics(t, broker, 1, "billing.orders.dlq orders")
}

func TestTopicsCreateGrowsThoseInUse(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	url, values := startEcho(t)
	produce(t, broker, "k:one")
	run := start(t, runArgs(broker, url, "--side-topics", "dlq")...)
	awaitValue(t, values, "one")
	run.stop()
	run.expectExit(t, 0)
	_, err := kadm.NewClient(newClient(t, broker)).UpdatePartitions(t.Context(), 3, "orders")
	noError(t, err)

	flags := billing(broker, "--side-topics", "dlq")
	script := startWith(t, []string{"doctor", "--commands"}, flags)
	script.expectExit(t, 0)
	expectText(t, show.OneLine(script.stdout.String()), `--alter \ --topic=billing.orders.dlq --partitions=3`)
	expectTopics(t, broker, 3, "orders")
	startWith(t, createTopics, flags, []string{"--yes"}).expectExit(t, 0)
	expectTopics(t, broker, 3, "billing.orders.control billing.orders.dlq orders")
}

func TestListedTopicsKeepToTheClustersLimit(t *testing.T) {
	t.Parallel()
	cluster, broker := startBroker(t)
	cluster.ControlKey(kmsg.CreateTopics.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		topic := req.(*kmsg.CreateTopicsRequest).Topics[0]
		resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
		resp.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: kerr.PolicyViolation.Code}}
		return resp, nil, slices.ContainsFunc(topic.Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool {
			return len(*c.Value) > 7 && c.Name == "max.message.bytes"
		})
	})
	first := runDoctor(t, 0, billing(broker)).Topics[0]
	if first.State != admin.TopicMissing || first.Configs["max.message.bytes"] != "8421376" {
		t.Errorf("got %+v", first)
	}
}
