package deploytest

import (
	"regexp"
	"slices"
	"testing"
)

var billingScript = inRepo("deploy/kubernetes/overlays/sidecar/billing.py")

// A billing is the Python example, on loopback.
type billing struct {
	*process
	address string
}

// startBilling runs command with its own choice of host and port overridden.
func startBilling(t *testing.T, command ...string) billing {
	t.Helper()
	p := start(t, nil, command[0], append(command[1:], "--host=127.0.0.1", "--port=0")...)
	return billing{p, p.await(t, `listening on (\S+)\n`)}
}

// expectMainJob sends records to "orders", and checks that the worker gets them
// to the service in order through a retry, and then stops cleanly.
func (b billing) expectMainJob(t *testing.T, binary, broker string, worker *process) {
	t.Helper()
	records := writeFile(t, t.TempDir(), "orders.jsonl", `
		{"key": "café, 1", "value": {"cents": 1, "fail": 1}}
		{"key": "café, 1", "value": "not a charge"}
		{"key": "café, 1", "value": null}
		{"key": "café, 1", "value": {"cents": 2}, "id": "sent-twice"}
		{"key": "café, 1", "value": {"cents": 2}, "id": "sent-twice"}
		{"key": "café, 1", "value": {"cents": 3}}
	`)
	start(t, nil, binary, "produce", "--brokers", broker, "--topic=orders", records).succeeds(t)
	b.await(t, `charged .* 3 cents\n`)

	counts := worker.stop(t)
	// They are a line of text, or of the log if that is JSON.
	for _, want := range []string{` 5 succeeded|"succeeded":5,`, ` 1 retried|"retried":1,`, ` 1 dead-lettered|"dead_lettered":1,`} {
		if !regexp.MustCompile(want).MatchString(counts) {
			t.Errorf("the worker did not count %s", want)
		}
	}
	got := regexp.MustCompile(`charged .*`).FindAllString(b.stop(t), -1)
	const account = `charged b'caf\xc3\xa9, 1' `
	if want := []string{account + "1 cents", account + "2 cents", account + "3 cents"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
