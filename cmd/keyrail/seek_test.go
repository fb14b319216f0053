package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/worker"
)

// haltByLosingARetry deletes the head of key a, behind which a:next is held, and
// starts a worker.
func (r *liveRoute) haltByLosingARetry() (halt string, stop func()) {
	r.t.Helper()
	r.send(0, "a:fail", "a:next")
	stop = r.startWorker()
	r.awaitCaughtUp()
	stop()
	var upTo kadm.Offsets
	upTo.AddOffset(r.names.Tier(time.Hour), 0, -1, -1)
	deleted, err := kadm.NewClient(r.client).DeleteRecords(r.t.Context(), upTo)
	noError(r.t, err)
	noError(r.t, deleted.Error())
	stop = r.startWorker()
	return r.awaitHalt(), stop
}

// obey runs the seek that a halt names.
func (r *liveRoute) obey(halt string) {
	r.t.Helper()
	command := regexp.MustCompile(`seek --group \S+ --topic \S+ --partition \d+ --to \w+`).FindString(halt)
	if command == "" {
		r.t.Fatalf("no seek in %q", halt)
	}
	start(r.t, append(strings.Fields(command), "--yes", "--brokers", r.brokers)...).expectExit(r.t, 0)
}

func (r *liveRoute) commit(c offsets.Commit) {
	r.t.Helper()
	var commits kadm.Offsets
	commits.Add(kadm.Offset{Topic: r.names.Source, At: c.Offset(), LeaderEpoch: -1, Metadata: c.Metadata()})
	noError(r.t, kadm.NewClient(r.client).CommitAllOffsets(r.t.Context(), r.names.Group, commits))
}

func TestSeekCuresALossInTheSideTopics(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	halt, stop := r.haltByLosingARetry()
	r.expectFailure([]string{"seek", "--partition", "0", "--to", "current", "--yes"}, "has members", "stop them all first")
	stop()
	r.obey(halt)
	r.send(0, "a:last")
	r.startWorker()
	r.expectHandled("a:next", "a:last")
}

func TestSeekCuresACommitThatDoesNotFitTheTopic(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*offsets.Commit){
		"for another topic": func(c *offsets.Commit) { c.TopicID[0]++ },
		"which ends at":     func(c *offsets.Commit) { c.Next = 100 },
	} {
		t.Run(cause, func(t *testing.T) {
			r := newLiveRoute(t, worker.Route{})
			r.send(0, "a:1")
			stop := r.startWorker()
			r.awaitCaughtUp()
			stop()
			commits, err := kadm.NewClient(r.client).FetchOffsets(kadm.RequireStable(t.Context()), r.names.Group)
			noError(r.t, err)
			stored := commits[r.names.Source][0]
			c, err := offsets.Parse(stored.At, stored.Metadata)
			noError(r.t, err)
			spoil(&c)
			r.commit(c)

			stop = r.startWorker()
			halt := r.awaitHalt()
			expectText(t, halt, cause)
			stop()
			r.obey(halt)
			r.startWorker()
			r.expectHandled("a:1", "a:1")
		})
	}
}

func TestSeekSkipsARecordThatCannotSucceedAndRepeatsNothing(t *testing.T) {
	r := newLiveRoute(t, worker.Route{SideTopics: worker.NoSideTopics})
	r.send(0, "a:ok", "b:fail", "c:ok", "d:dead", "d:next")
	stop := r.startWorker()
	expectText(t, r.awaitHalt(), "offset 3", "keyrail seek --skip")
	stop()
	for offset, want := range map[string]string{"2": "finished in the source already", "5": "there is no record at offset 5"} {
		r.expectFailure([]string{"seek", "--partition", "0", "--skip", offset, "--yes"}, want)
	}
	expectText(t, squeezed(r.run("seek", "--partition", "0", "--skip", "3", "--yes")), "SKIPS REPEATS 0 1 1 1 0 Moved")
	r.mended.Store(true)
	r.startWorker()
	r.expectHandled("a:ok", "c:ok", "b:fail", "d:next")
}

func TestSeekSkipsARecordThatIsTooLargeToCopyAndKeepsTheRetries(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.config.MaxRecordBytes = 100_000
	r.send(0, "a:fail")
	stop := r.startWorker()
	r.awaitCaughtUp()
	r.send(0, "a:"+strings.Repeat("x", 200_000), "a:next")
	expectText(t, r.awaitHalt(), "offset 1", "MaxRecordBytes")
	stop()
	r.run("seek", "--partition", "0", "--skip", "1", "--yes")
	r.mended.Store(true)
	r.startWorker()
	r.run("retry-now", "--yes")
	r.expectHandled("a:fail", "a:next")
}

func TestSeekPassesABatchThatCannotBeRead(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.config.MaxRecordBytes = 100_000
	r.send(0, "a:"+strings.Repeat("x", 500_000))
	r.send(0, "a:next")
	stop := r.startWorker()
	expectText(t, r.awaitHalt(), "the batch at offset 0")
	stop()
	r.run("seek", "--partition", "0", "--to", "1", "--yes")
	r.startWorker()
	r.expectHandled("a:next")
}

func TestSeekFindsEachDestination(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	noon := time.Now().Add(-time.Hour).Truncate(time.Second)
	for i := range 6 {
		r.sendStamped(0, noon.Add(time.Duration(i)*time.Minute), "a:ok")
	}
	r.commit(offsets.Commit{Progress: offsets.Progress{Next: 4, Holes: []int64{1, 3}}})
	for to, want := range map[string]string{
		"earliest": `"to":0,"skips":0,"repeats":2`,
		"current":  `"to":1,"skips":0,"repeats":1`,
		"3":        `"to":3,"skips":1,"repeats":0`,
		"latest":   `"to":6,"skips":4,"repeats":0`,

		noon.Add(90 * time.Second).Format(time.RFC3339): `"to":2,"skips":1,"repeats":1`,
		noon.Add(time.Hour).Format(time.RFC3339):        `"to":6,"skips":4,"repeats":0`,
	} {
		got := r.run("seek", "--partition", "0", "--to", to, "--dry-run", "--json")
		if got != `{"moved":false,"partitions":[{"partition":0,"from":1,`+want+"}]}\n" {
			t.Errorf("--to %s: %s", to, got)
		}
	}
	r.expectFailure([]string{"seek", "--partition", "0", "--to", "7", "--yes"}, "outside the log: use 0 to 6")
	r.expectFailure([]string{"seek", "--partition", "0", "--skip", "5", "--yes"}, "has read only up to offset 4")
	r.expectFailure([]string{"seek", "--partition", "2", "--to", "latest", "--yes"}, "has no partition 2")

	route := admin.Route{Client: r.client, Names: r.names}
	stale, err := route.PlanSeek(t.Context(), nil, admin.Destination{Kind: admin.ToEarliest})
	noError(r.t, err)
	r.run("seek", "--all-partitions", "--to", "latest", "--yes")
	if err := route.Seek(t.Context(), stale); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("a stale plan gives %v", err)
	}
	if s := r.status(); s.Partitions[0].Committed != 6 || s.Partitions[1].Committed != 0 {
		t.Errorf("partitions %+v", s.Partitions)
	}
}

func TestSeekWantsOneDestinationAndItsPartitions(t *testing.T) {
	for args, want := range map[string]string{
		"--partition 0":                              "either --to WHERE or --skip",
		"--partition 0 --to latest --skip 1":         "either --to WHERE or --skip",
		"--to latest":                                "either --partition",
		"--to latest --all-partitions --partition 0": "either --partition",
		"--to 5 --all-partitions":                    "belongs to one partition",
		"--skip 5 --partition 0,1":                   "belongs to one partition",
		"--to yesterday --partition 0":               "use earliest, latest, current",
		"--skip -1 --partition 0":                    "use the offset",
	} {
		start(t, strings.Fields("seek "+args)...).expectError(t, exitUsage, want)
	}
}

func TestSeekSaysWhereANewGroupStarts(t *testing.T) {
	r := newLiveRoute(t, worker.Route{SideTopics: worker.NoSideTopics})
	r.send(0, "a:old")
	r.expectFailure([]string{"seek", "--all-partitions", "--to", "latest", "--yes"}, "--new")
	r.run("seek", "--new", "--all-partitions", "--to", "latest", "--yes")
	r.send(0, "a:new")
	r.startWorker()
	r.expectHandled("a:new")
}
