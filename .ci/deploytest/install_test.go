package deploytest

import (
	"debug/buildinfo"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const tag = "v0.1.2-rc.3"

// snapshot returns the URL of a new repository that has the checkout's files,
// committed or not, under tag.
func snapshot(t *testing.T) string {
	dir := t.TempDir()
	run(t, dir, "git", "init", "--quiet", "--bare")
	git := []string{"--git-dir", dir, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"}
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message=Snapshot"}, {"update-ref", "refs/tags/" + tag, "HEAD"}} {
		run(t, inRepo(), "git", slices.Concat(git, args)...)
	}
	return "file://" + dir
}

// clone returns the path of a clone named keyrail.
func clone(t *testing.T, url string) string {
	dir := filepath.Join(t.TempDir(), "keyrail")
	run(t, ".", "git", "clone", "--quiet", url, dir)
	return dir
}

func expectVersion(t *testing.T, binary string) {
	t.Helper()
	if got := start(t, nil, binary, "--version").succeeds(t); !slices.Contains(strings.Fields(got), tag) {
		t.Errorf("--version prints %q, want %s", got, tag)
	}
}

// expectBinaryWorks uses the binary as the broker, the producer and the worker.
func expectBinaryWorks(t *testing.T, binary string) {
	t.Helper()
	broker, service := startBroker(t, binary, "orders"), startBilling(t, "python3", billingScript)
	worker := start(t, nil, binary, "run", "--brokers", broker, "--group=billing", "--topic=orders", "--webhook=http://"+service.address+"/events")
	service.expectMainJob(t, binary, broker, worker)
}

func TestArchive(t *testing.T) {
	t.Parallel()
	url := snapshot(t)
	dist := func() string {
		dir := clone(t, url)
		writeFile(t, dir, "dist/stale.tar.gz", "")
		run(t, dir, "make", "dist", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
		if changes := run(t, dir, "git", "status", "--porcelain"); changes != "" {
			t.Errorf("make dist left files that git does not ignore:\n%s", changes)
		}
		return filepath.Join(dir, "dist")
	}
	dir, name := dist(), fmt.Sprintf("keyrail_%s_%s_%s", tag, runtime.GOOS, runtime.GOARCH)
	if got, want := must(fs.Glob(os.DirFS(dir), "*")), []string{"SHA256SUMS", name + ".tar.gz"}; !slices.Equal(got, want) {
		t.Fatalf("dist has %q, want %q", got, want)
	}
	run(t, dir, "shasum", "--check", "--strict", "SHA256SUMS")
	if first, second := readFile(t, dir+"/SHA256SUMS"), readFile(t, dist()+"/SHA256SUMS"); first != second {
		t.Errorf("two clones gave different archives:\n%s%s", first, second)
	}

	unpacked := t.TempDir()
	run(t, unpacked, "tar", "-xzf", filepath.Join(dir, name+".tar.gz"))
	readFile(t, filepath.Join(unpacked, name, "docs/deployment.md"))
	binary := filepath.Join(unpacked, name, "keyrail")
	if !slices.Contains(must(buildinfo.ReadFile(binary)).Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		t.Error("the binary was built with cgo, so it is not static")
	}
	expectVersion(t, binary)
	expectBinaryWorks(t, binary)
}

func TestDistRefusesAVersionThatIsNoFileName(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("make", "dist", "VERSION=release/1 0")
	cmd.Dir = clone(t, snapshot(t))
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "'release/1 0': set VERSION") {
		t.Errorf("make dist: %v\n%s", err, out)
	}
}

func TestGoInstallFromAClone(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	run(t, clone(t, snapshot(t)), "env", "GOBIN="+bin, "go", "install", "./cmd/keyrail")
	expectBinaryWorks(t, filepath.Join(bin, "keyrail"))
}

func TestFreshModuleImportsWorker(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(clone(t, snapshot(t)), "../billing")
	writeFile(t, dir, "main.go", readFile(t, "testdata/consumer/main.go"))
	run(t, dir, "go", "mod", "init", "example.com/billing")
	run(t, dir, "sh", "-ec", codeBlock(t, "docs/getting-started.md", "go mod edit"))
	run(t, dir, "go", "build")

	broker := startBroker(t, keyrail, "orders")
	records := []*kgo.Record{{Topic: "orders", Key: []byte("k"), Value: []byte("first")}, {Topic: "orders", Key: []byte("k"), Value: []byte("second")}}
	check(t, connect(t, broker).ProduceSync(t.Context(), records...).FirstErr())
	program := start(t, nil, filepath.Join(dir, "billing"), broker)
	program.await(t, `(?s)handled first\n.*handled second\n`)
	program.stop(t)
}

// Without a container engine, this runs the commands of the build stage in a
// clone, and then the file that the image would start.
func TestDockerfileBuildsItsEntrypoint(t *testing.T) {
	t.Parallel()
	dir, dockerfile := clone(t, snapshot(t)), readFile(t, inRepo("deploy/Dockerfile"))
	goRelease := find(t, readFile(t, inRepo("go.mod")), `^go (\d+\.\d+)`)[1]
	find(t, dockerfile, `^FROM .*golang:`+regexp.QuoteMeta(goRelease)+` AS build$`)
	find(t, dockerfile, `^USER [1-9]\d*:[1-9]\d*$`)

	ignored := strings.Fields(readFile(t, inRepo("deploy/Dockerfile.dockerignore")))
	for _, pattern := range ignored {
		run(t, dir, "rm", append([]string{"-rf", "--"}, must(filepath.Glob(filepath.Join(dir, pattern)))...)...)
	}
	for _, step := range regexp.MustCompile(`(?m)^RUN (.*)`).FindAllStringSubmatch(dockerfile, -1) {
		run(t, dir, "env", "TARGETOS="+runtime.GOOS, "TARGETARCH="+runtime.GOARCH, "VERSION="+tag, "sh", "-c", step[1])
	}
	copied := find(t, dockerfile, `^COPY --from=build `+find(t, dockerfile, `^WORKDIR (.*)`)[1]+`/(\S+) (\S+/)$`)
	find(t, dockerfile, `^ENTRYPOINT \["`+copied[2]+copied[1]+`"\]$`)
	expectVersion(t, filepath.Join(dir, copied[1]))
}
