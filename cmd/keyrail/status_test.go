package main

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/keyrail/keyrail/worker"
)

func TestStatusCountsAllThatWaits(t *testing.T) {
	t.Parallel()
	for protocol, balancer := range map[string]worker.Balancer{"classic": worker.BalanceCooperative, "consumer": worker.BalanceServerSide} {
		t.Run(protocol, func(t *testing.T) {
			r := newLiveRoute(t, worker.Route{Park: true, AllowDefer: true})
			r.config.Balancer = balancer
			old := time.Now().Add(-2 * time.Hour).Truncate(time.Millisecond)
			r.sendStamped(0, old.Add(-time.Hour), "done:ok", "parked:dead", "deferred:later")
			r.sendStamped(0, old, "a:fail")
			r.send(0, "a:ok", "a:ok", "parked:ok")
			r.send(1, "b:fail")
			stop := r.startWorker()
			r.awaitCaughtUp()
			s := r.awaitStatus("an owner", func(s statusJSON) bool { return s.Partitions[0].Owner != "" && s.GroupState == "Stable" })

			want := backlogJSON{Oldest: old.UTC(), OldestSeconds: s.Total.OldestSeconds, WaitingKeys: 3, ParkedKeys: 1,
				Retries: map[string]int{"1h": 2}, Held: 3, Scheduled: 1, DeadLetters: 1}
			if !reflect.DeepEqual(s.Total, want) || s.Total.OldestSeconds < 7200 {
				t.Errorf("total %+v, want %+v", s.Total, want)
			}
			if s.Protocol != protocol || len(s.Members) != 1 || len(s.Members[0].Partitions) != 2 || s.Partitions[1].Owner != s.Members[0].ID {
				t.Fatalf("protocol %s, members %+v, partitions %+v", s.Protocol, s.Members, s.Partitions)
			}
			expectText(t, squeezed(r.run("status")), "1 member, Stable", s.Members[0].Host+" 0-1",
				"PARTITION STATE LAG OLDEST WAITING PARKED RETRY.1h HELD SCHEDULED REPLAYS DEAD 0 running 0 2h", " 2 1 1 3 1 0 1 1 running 0 ",
				"1 unresolved dead letter and 1 parked key; see: keyrail dlq summary --group "+r.names.Group)

			stop()
			r.sendStamped(1, old.Add(-time.Minute), "c:ok", "c:ok")
			if s = r.status(); s.Total.Lag != 2 || s.Total.Held != 3 || !s.Total.Oldest.Equal(old.Add(-time.Minute)) || len(s.Members) != 0 {
				t.Errorf("without workers: %+v", s)
			}
			expectText(t, r.run("status"), "no members", "Partitions 0-1: no worker is running")
		})
	}
}

func TestStatusRefusesMistypedNames(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.names.Template = "{kind}-{topic}-{group}"
	r.config.SideTopicTemplate = r.names.Template
	r.send(0, "a:fail")
	r.startWorker()
	if s := r.awaitCaughtUp(); s.Total.Retries["1h"] != 1 {
		t.Errorf("with the template: %+v", s.Total)
	}
	other := r.names.Source + "-other"
	r.createTopic(other)
	for want, flags := range map[string][]string{
		"has no members, commits or side topics": {"--group", r.names.Group + "x"},
		"does not exist":                         {"--topic", r.names.Source + "x"},
		"does not consume topic":                 {"--topic", other},
		"give the side-topic template":           {"--side-topic-template", "{group}.{topic}.{kind}"},
	} {
		for _, command := range []string{"status", "pause", "drain"} {
			start(t, append(r.args(command), flags...)...).expectError(t, exitFailure, want)
		}
	}
}

func TestStatusShowsAHaltOnlyWhileItsOwnerHasIt(t *testing.T) {
	r := newLiveRoute(t, worker.Route{SideTopics: worker.NoSideTopics})
	r.send(0, "a:dead")
	stop := r.startWorker()
	expectText(t, r.awaitHalt(), "offset 0 cannot succeed")
	expectText(t, squeezed(r.run("status")), "LAG OLDEST 0 halted 1 ", "Partition 0: halted: the record at offset 0", "keyrail seek")
	stop()
	r.mended.Store(true)
	r.startWorker()
	if s := r.awaitCaughtUp(); s.Partitions[0].Halted != "" || s.SideTopics {
		t.Errorf("after the cure: %+v", s)
	}
}

func TestStatusShowsAnOutage(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.send(0, "a:down")
	r.startWorker()
	r.awaitStatus("an outage", func(s statusJSON) bool { return s.Partitions[0].Outage })
	expectText(t, r.run("status"), "the service is down")
}

func TestStatusWatchGoesOnUntilInterrupted(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.startWorker()
	c := r.start("status", "--watch", "--interval", "50ms", "--json")
	c.stdout.await(t, `"held":0`)
	r.send(0, "a:fail", "a:ok")
	c.stdout.await(t, `"held":1`)
	c.stop()
	c.expectExit(t, 0)
	for line := range strings.Lines(c.stdout.String()) {
		decodeJSON(r.t, line, new(statusJSON))
	}
}

func TestStatusSaysWhatItMayNotSee(t *testing.T) {
	t.Parallel()
	cluster := fakeBrokers(t)
	r := newLiveRouteAt(t, cluster.ListenAddrs()[0], worker.Route{})
	stop := r.startWorker()
	r.awaitCaughtUp()
	stop()
	r.send(0, "a:ok")
	cluster.Fault(
		kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Group: r.names.NotesGroup(), Err: kerr.GroupAuthorizationFailed, Count: -1},
		kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: r.names.Source, Err: kerr.TopicAuthorizationFailed, Count: -1},
	)
	expectText(t, r.run("status"), "Unknown: halts, outages and fuses: no right", "Unknown: the age of some unfinished records")
	expectText(t, r.run("status", "--key", "a"), "Unknown: some of its records")
}

func TestStatusOnABrokerWithoutTheConsumerProtocol(t *testing.T) {
	t.Parallel()
	r := newLiveRouteAt(t, fakeBrokers(t, kfake.MaxVersions(kversion.V2_8_0())).ListenAddrs()[0], worker.Route{})
	r.expectFailure([]string{"status"}, "has no members, commits or side topics")
	r.send(0, "a:fail")
	r.startWorker()
	if s := r.awaitCaughtUp(); s.Total.WaitingKeys != 1 || len(s.Members) != 1 {
		t.Errorf("status %+v", s)
	}
}

func TestStatusRefusesFlagsThatDoNothing(t *testing.T) {
	for want, args := range map[string][]string{
		"add --key":     {"--partition", "1"},
		"needs --watch": {"--interval", "5s"},
		"above zero":    {"--watch", "--interval", "0s"},
		"use 0 or more": {"--key", "a", "--search", "-1"},
		"base64":        {"--key-base64", "?"},
	} {
		start(t, append([]string{"status"}, args...)...).expectError(t, exitUsage, want)
	}
}
