package main

import (
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/worker"
)

func (r *liveRoute) keyPlaces(flags ...string) []keyPlace {
	r.t.Helper()
	var report struct{ Partitions []keyPlace }
	decodeJSON(r.t, r.run(append([]string{"status", "--json"}, flags...)...), &report)
	return report.Partitions
}

func (r *liveRoute) expectKey(key string, state keyState, head int64, behind int) keyPlace {
	r.t.Helper()
	places := r.keyPlaces("--key", key)
	if len(places) != 1 || places[0].State != state || places[0].Head.Offset != head || places[0].Behind != behind {
		r.t.Fatalf("want %s with head %d and %d behind it:\n%s", state, head, behind, r.run("status", "--key", key))
	}
	return places[0]
}

func TestStatusKeyTellsWhyAKeyIsStuck(t *testing.T) {
	r := newLiveRoute(t, worker.Route{Park: true, AllowDefer: true, Concurrency: 4})
	r.send(0, "retry:ok", "retry:fail", "retry:ok", "retry:ok", "parked:dead", "parked:ok", "deferred:later", ":fail", "done:ok")
	stop := r.startWorker()
	r.awaitCaughtUp()
	r.send(1, "slow:block", "slow:ok", "other:ok")
	r.awaitStatus("a hole", func(s statusJSON) bool { return s.Partitions[1].Ahead == 1 })

	head := r.expectKey("retry", keyRetrying, 1, 2).Head
	if wait := time.Until(head.NextAttempt); head.Attempts != 1 || head.Error != "card declined" || wait < 50*time.Minute || wait > 70*time.Minute {
		t.Errorf("head %+v", head)
	}
	expectText(t, squeezed(r.run("status", "--key", "retry")), "Key retry in partition 0 is retrying", "head offset 1,", "attempts 1,",
		"last error card declined", "next attempt", "behind it 2 records", "keyrail retry-now --group "+r.names.Group)
	r.expectKey("parked", keyParked, 4, 1)
	expectText(t, r.run("status", "--key", "parked"), "no such account", "keyrail dlq replay", "--key parked")
	r.expectKey("deferred", keyScheduled, 6, 0)
	r.expectKey("", keyRetrying, 7, 0)
	r.expectKey("slow", keyUnfinished, 0, 1)
	for _, key := range []string{"done", "other", "unheard of"} {
		expectText(t, r.run("status", "--key", key), "Found no unfinished record")
	}

	close(r.unblock)
	r.run("pause", "--yes")
	stop()
	r.send(0, "retry:ok")
	r.send(1, "x:ok", "new:ok", "new:ok")
	r.expectKey("retry", keyRetrying, 1, 3)
	r.expectKey("new", keyUnread, 4, 1)
	expectText(t, r.run("status", "--key", "new"), "no worker is running", "keyrail resume")
	expectText(t, r.run("status", "--key", "new", "--search", "1"), "Found no unfinished record", "2 offsets of the lag were not searched")
}

func TestStatusKeyTakesBinaryKeysInAnyPartition(t *testing.T) {
	const key, base64 = "\xff\x1b[2J", "/xtbMko="
	r := newLiveRoute(t, worker.Route{})
	r.send(0, key+":dead")
	r.send(1, key+":fail")
	r.startWorker()
	r.awaitCaughtUp()
	if places := r.keyPlaces("--key-base64", base64); len(places) != 2 || places[0].State != keyLettered || places[1].State != keyRetrying {
		t.Errorf("found %+v", places)
	}
	if places := r.keyPlaces("--key-base64", base64, "--partition", "1"); len(places) != 1 || places[0].Partition != 1 {
		t.Errorf("found in partition 1: %+v", places)
	}
	text := r.run("status", "--key-base64", base64)
	if expectText(t, text, `Key "\xff\x1b[2J" in partition 0`, "--key-base64 "+base64); strings.Contains(text, "\x1b") {
		t.Errorf("the key reached the terminal: %q", text)
	}
	r.expectFailure([]string{"status", "--key", "a", "--partition", "2"}, "has no partition 2")
}
