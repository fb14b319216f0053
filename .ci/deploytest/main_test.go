package deploytest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// keyrail is the path of the binary, built as the archives' and the image's is.
var keyrail string

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "deploytest"))
	defer os.RemoveAll(dir)
	keyrail = filepath.Join(dir, "keyrail")
	build := exec.Command("deploy/build.sh", runtime.GOOS, runtime.GOARCH, "test", keyrail)
	build.Dir = inRepo()
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", build, err, out))
	}
	m.Run()
}

// startBroker returns the address of a broker whose topics have one partition.
func startBroker(t *testing.T, binary string, topics ...string) string {
	t.Helper()
	dev := start(t, nil, binary, "dev", "--port=0", "--partitions=1", "--topic="+strings.Join(topics, ","))
	return dev.await(t, `listening on (127\.0\.0\.1:\d+)\.`)
}

func connect(t *testing.T, broker string) *kgo.Client {
	client := must(kgo.NewClient(kgo.SeedBrokers(broker)))
	t.Cleanup(client.Close)
	return client
}

// listenAddress returns the address on which a worker serves its metrics.
func listenAddress(t *testing.T, worker *process) string {
	t.Helper()
	return worker.await(t, `serving /metrics.*?(127\.0\.0\.1:\d+)`)
}

// replace fails if text lacks one of the strings to replace, so that a changed
// file cannot send a test to an address that is not the test's own.
func replace(t *testing.T, text string, oldAndNew ...string) string {
	t.Helper()
	for i := 0; i < len(oldAndNew); i += 2 {
		if !strings.Contains(text, oldAndNew[i]) {
			t.Fatalf("no %q in:\n%s", oldAndNew[i], text)
		}
	}
	return strings.NewReplacer(oldAndNew...).Replace(text)
}

// codeBlock returns the first fenced block of a page of the manual that holds text.
func codeBlock(t *testing.T, page, text string) string {
	t.Helper()
	for i, part := range strings.Split(readFile(t, inRepo(page)), "```") {
		if _, code, _ := strings.Cut(part, "\n"); i%2 == 1 && strings.Contains(code, text) {
			return code
		}
	}
	t.Fatalf("%s has no code block with %q", page, text)
	return ""
}
