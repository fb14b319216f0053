package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
)

// A postbox is a broker whose route "billing" on "orders" has dead letters.
type postbox struct {
	t      *testing.T
	broker string
}

// A deadLetter is written with the next offset of the source as its origin.
type deadLetter struct {
	key, value []byte
	error      string
	died       time.Time
}

func newPostbox(t *testing.T, letters ...deadLetter) postbox {
	t.Parallel()
	_, broker := startBroker(t)
	client, names := newClient(t, broker), retrytopics.Names{Group: "billing", Source: "orders"}
	forever := map[string]*string{"retention.ms": new("-1")}
	if _, err := kadm.NewClient(client).CreateTopics(t.Context(), 1, 1, forever, names.DLQ(), names.Control()); err != nil {
		t.Fatal(err)
	}
	var records []*kgo.Record
	for i, l := range letters {
		r := &kgo.Record{Topic: names.DLQ(), Key: l.key, Value: l.value, Timestamp: l.died}
		for _, h := range (retrytopics.Block{
			Origin:  retrytopics.Origin{Topic: "orders", Offset: int64(100 + i), Timestamp: 5},
			Failure: retrytopics.Failure{Attempts: 4, First: l.died, Cause: retrytopics.CauseError, Error: "?"},
		}).Append([]retrytopics.Header{{Key: "token", Value: []byte("hush")}}) {
			if h.Key == "keyrail-error" { // as anyone who can write to the topic could
				h.Value = []byte(l.error)
			}
			r.Headers = append(r.Headers, kgo.RecordHeader(h))
		}
		records = append(records, r)
	}
	if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	return postbox{t, broker}
}

func (p postbox) args(command string, more ...string) []string {
	return append(append([]string{"dlq", "-b", p.broker, "-g", "billing", "-t", "orders"}, strings.Fields(command)...), more...)
}

func (p postbox) start(command string, more ...string) *invocation {
	return start(p.t, p.args(command, more...)...)
}

// run returns the output of a command that succeeds.
func (p postbox) run(command string, more ...string) string {
	p.t.Helper()
	c := p.start(command, more...)
	c.expectExit(p.t, 0)
	return c.stdout.String()
}

func (p postbox) expectListed(want string, flags ...string) {
	p.t.Helper()
	var got []string
	for line := range strings.Lines(p.run("list --json", flags...)) {
		var l struct{ Offset int64 }
		decodeJSON(p.t, line, &l)
		got = append(got, fmt.Sprint(l.Offset))
	}
	if strings.Join(got, " ") != want {
		p.t.Errorf("list %q gives %q, want %q", flags, got, want)
	}
}

func TestDLQFilters(t *testing.T) {
	now := time.Now()
	p := newPostbox(t,
		deadLetter{key: []byte("a"), error: "card 17 declined", died: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)},
		deadLetter{key: nil, error: "Card 18 Declined by bank", died: now.Add(-30 * time.Hour)},
		deadLetter{key: []byte{}, error: "declined card", died: now.Add(-2 * time.Hour)},
		deadLetter{key: []byte{0xff}, error: "timeout", died: now},
	)
	p.expectListed("100 101 102 103")
	p.expectListed("101 102 103", "--since", "2d")
	p.expectListed("101", "--since", "2d", "--until", "3h")
	p.expectListed("100", "--since", "2020-01-01T01:00:00+01:00", "--limit", "1")
	p.expectListed("", "--until", "2020-01-01T00:00:00Z")
	p.expectListed("100", "--key", "a")
	p.expectListed("102", "--key", "")
	p.expectListed("103", "--key-base64", "/w==")
	p.expectListed("100 101", "--error", "card * declined")
	p.expectListed("100 102 103", "--partition", "0", "--offset", "100,102-200")

	expectText(t, p.run("skip --yes --error timeout"), "Skipped 1 letter.")
	p.expectListed("100 101 102")
	p.expectListed("100 101 102 103", "--all")
	expectText(t, p.run("list --all"), `"\xff"`, "skipped", "unresolved", "null", `""`)

	for complaint, flags := range map[string][]string{
		"with its zone":         {"--since", "2020-01-01 03:00"},
		"how long ago":          {"--until", "-2h"},
		"swap them":             {"--since", "1h", "--until", "2h"},
		"it is empty":           {"--error", ""},
		"give it once":          {"--error", "a", "--error", "b"},
		"needs one --partition": {"--offset", "100"},
		"from low to high":      {"-p", "0", "--offset", "9-3"},
		"such as 17":            {"-p", "0", "--offset", ""},
		"from 1 up":             {"--limit", "0"},
		"--rate is -1":          {"--rate", "-1"},
	} {
		p.start("replay --yes", flags...).expectError(t, exitUsage, complaint)
	}
	p.start("list -p 4").expectError(t, exitFailure, "no partition 4")
	p.start("replay --yes -g biling").expectError(t, exitFailure, "biling.orders.dlq does not exist")
	start(t, "dlq", "repaly").expectError(t, exitUsage, "repaly")
	p.expectListed("100 101 102")
}

func TestDLQKeepsBytesFromTheTerminal(t *testing.T) {
	const hostile = "\x1b[2J\u009b31m\u202e\r\n\t\x7f"
	p := newPostbox(t, deadLetter{key: []byte("k" + hostile), value: []byte("secret" + hostile), error: "bad\xff" + hostile, died: time.Now()})
	for command, reveals := range map[string]bool{
		"summary": false, "list": false, "show": false, "replay --dry-run": false, "show --payload": true, "export": true,
	} {
		for _, format := range []string{"--json=false", "--json"} {
			out := p.run(command, format)
			if !strings.Contains(out, "[2J") || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%s %s prints %q", command, format, out)
			}
			if strings.Contains(out, "secret") != reveals || strings.Contains(out, "hush") != reveals {
				t.Errorf("%s %s prints %q; payloads wanted: %t", command, format, out, reveals)
			}
		}
	}
}

func TestDLQExport(t *testing.T) {
	p := newPostbox(t,
		deadLetter{key: []byte("a\u202e"), value: []byte{0xff}, error: "declined", died: time.Now()},
		deadLetter{error: "declined", died: time.Now()},
	)
	path := filepath.Join(t.TempDir(), "letters.jsonl")
	p.start("export -p 1 -o", path).expectError(t, exitFailure, "nothing was exported")
	expectText(t, p.run("export -o", path), "Exported 2 letters")
	p.start("export --limit 1 -o", path).expectError(t, exitFailure, "exists already")

	const rest = `,"headers":[{"key":"token","value":"hush"}],"id":null}` + "\n"
	const want = `{"topic":"orders","partition":0,"offset":100,"timestamp":5,"key":"a\u202e","value_base64":"/w=="` + rest +
		`{"topic":"orders","partition":0,"offset":101,"timestamp":5,"key":null,"value":null` + rest
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("the file has %s (%v), want %s", got, err, want)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is not private: %v, %v", info, err)
	}
	expectText(t, p.run("export --raw"), `"topic":"billing.orders.dlq"`, `{"key":"keyrail-error","value":"declined"}`)
}

func TestDLQAsksFirstAndQueuesForAStoppedGroup(t *testing.T) {
	p := newPostbox(t, deadLetter{error: "declined", died: time.Now()})
	for _, command := range []string{"replay", "skip"} {
		p.run(command + " --dry-run --yes")
		c := startAnswering(t, "n\n", p.args(command)...)
		c.expectExit(t, exitFailure)
		expectText(t, c.stderr.String(), "1 letter? [y/N]")
	}
	p.expectListed("100")
	c := startAnswering(t, "y\n", p.args("replay")...)
	c.expectExit(t, 0)
	expectText(t, c.stdout.String(), "The group has no members", "Queued 1 letter")
	expectText(t, p.run("replay"), "yet to finish 1 letter", "No unresolved dead letters.")
}

// awaitLetters waits until so many letters are unresolved.
func (p postbox) awaitLetters(want int) {
	p.t.Helper()
	for deadline := time.Now().Add(stuckAfter); strings.Count(p.run("list --json"), "\n") != want; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting for %d letters", want)
		}
	}
}

// startRefusing runs a worker whose webhook refuses the values that start with
// "bad" until it is fixed, and those that start with "worse" for ever.
func (p postbox) startRefusing(flags ...string) (fixed *atomic.Bool, handled *output) {
	fixed, handled = new(atomic.Bool), &output{wrote: make(chan struct{}, 1)}
	start(p.t, runArgs(p.broker, startService(p.t, func(_ *http.Request, body string) int {
		if strings.HasPrefix(body, "worse") || strings.HasPrefix(body, "bad") && !fixed.Load() {
			return http.StatusUnprocessableEntity
		}
		fmt.Fprint(handled, body, " ")
		return http.StatusOK
	}), flags...)...).stderr.await(p.t, "assigned")
	return fixed, handled
}

func TestDLQReplayReportsOvertakenLettersAndSecondDeaths(t *testing.T) {
	p := newPostbox(t)
	produce(t, p.broker, "a:bad1", "a:good", "b:bad2", "c:worse", "d:bad3", "d:fine", "e:bad4")
	fixed, handled := p.startRefusing()
	p.awaitLetters(5)
	fixed.Store(true)

	c := p.start("replay --yes")
	c.expectExit(t, exitFailure)
	expectText(t, c.stdout.String(), "Left out: 2 letters, overtaken", "not paused", "Replayed 3 letters: 2 succeeded, 1 died again.")
	expectText(t, p.run("replay --yes --key d --allow-overtaken"), "Out of order: 1 letter", "1 succeeded")
	expectText(t, p.run("skip --yes --only-overtaken"), "Skipped 1 letter.")
	expectText(t, p.run("show --json"), `"offset":3,"key":"c"`, `"replays":1`)
	p.expectListed("3")
	if got := handled.String(); got != "good fine bad2 bad4 bad3 " && got != "good fine bad4 bad2 bad3 " {
		t.Errorf("the service handled %q", got)
	}
}

func TestDLQSkipUnparks(t *testing.T) {
	p := newPostbox(t)
	produce(t, p.broker, "a:worse", "b:worse", "a:after-a", "b:after-b")
	_, handled := p.startRefusing("--park")
	p.awaitLetters(2)
	var expired kadm.Offsets
	expired.AddOffset("billing.orders.dlq", 0, 1, -1)
	if _, err := kadm.NewClient(newClient(t, p.broker)).DeleteRecords(t.Context(), expired); err != nil {
		t.Fatal(err)
	}
	expectText(t, p.run("skip --yes --key b"), "Parked keys that wait for them: 1.")
	handled.await(t, "^after-b $")
	expectText(t, p.run("skip --yes"), "whose letter is gone, counted among them: 1.")
	handled.await(t, "^after-b after-a $")
}

func TestDLQReplayKeepsToItsRateAndMovesLargeLetters(t *testing.T) {
	letters := make([]deadLetter, 11)
	for i := range letters {
		letters[i] = deadLetter{value: make([]byte, 500<<10), error: "declined", died: time.Now()}
	}
	p := newPostbox(t, letters...)
	began := time.Now()
	expectText(t, p.run("replay --yes --rate 10 --limit 6"), "Queued 6 letters", "--limit leaves 5 letters")
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("6 letters at 10 a second took %v", took)
	}
	expectText(t, p.run("replay --yes --rate 0"), "Queued 5 letters")
}

func TestDLQReplayGoesOnPastRetriesAndStopsWithTheWorkers(t *testing.T) {
	p := newPostbox(t)
	// More will wait for a retry than a replay queues ahead.
	var records []string
	for i := range 600 {
		records = append(records, fmt.Sprintf("%d:%d", i, i%2))
	}
	produce(t, p.broker, records...)
	var fixed atomic.Bool
	worker := start(t, runArgs(p.broker, startService(t, func(_ *http.Request, body string) int {
		switch {
		case !fixed.Load():
			return http.StatusUnprocessableEntity
		case body == "0":
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}), "--retry", "1h")...)
	p.awaitLetters(600)
	fixed.Store(true)

	c := p.start("replay --yes --rate 0")
	c.stderr.await(t, "queued 600 of 600 letters: 300 succeeded, 0 died again, 300 with the workers")
	worker.stop()
	c.expectExit(t, exitFailure)
	expectText(t, c.stdout.String(), "The other 300 are queued")
	expectText(t, c.stderr.String(), "no members left")
}
