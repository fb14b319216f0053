// Package layout tests which of the module's packages may import what.
package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/keyrail/keyrail/"

// In the table, a name that ends in "/..." also stands for all below it.
var (
	franz = []string{
		"github.com/twmb/franz-go/pkg/kgo", "github.com/twmb/franz-go/pkg/kadm", "github.com/twmb/franz-go/pkg/kerr",
		"github.com/twmb/franz-go/pkg/kmsg", "github.com/twmb/franz-go/pkg/kversion",
	}
	// The APIs of telemetry, without an SDK or an exporter.
	tracing = []string{
		"go.opentelemetry.io/otel/attribute", "go.opentelemetry.io/otel/codes",
		"go.opentelemetry.io/otel/propagation", "go.opentelemetry.io/otel/trace",
	}
	metrics  = []string{"github.com/prometheus/client_golang/prometheus"}
	kfake    = []string{"github.com/twmb/franz-go/pkg/kfake"}
	postgres = []string{"github.com/jackc/pgx/v5/..."}
	redis    = []string{"github.com/redis/go-redis/v9"}
	limits   = []string{"golang.org/x/sync/...", "golang.org/x/time/rate"}
)

// A layer is what some library packages may import besides the standard library.
type layer struct {
	packages string
	own      string // of this module, parted by spaces
	foreign  []string
	pure     bool
}

// A package belongs to the first layer that names it. Package cmd may import
// anything, and nothing imports it.
var layers = []layer{
	{packages: "offsets", pure: true},
	{packages: "retrytopics", pure: true},
	{packages: "retrytopics/...", own: "offsets retrytopics/...", foreign: slices.Concat(franz, limits)},

	{packages: "worker/internal/core", own: "offsets retrytopics", pure: true},
	{packages: "worker/internal/sim", own: "offsets retrytopics worker/internal/core"},
	{packages: "worker/internal/kafka", own: "offsets retrytopics/... worker/internal/core", foreign: franz},
	{packages: "worker/internal/...", own: "retrytopics worker/internal/core", foreign: tracing},
	{packages: "worker", own: "offsets retrytopics/... worker/internal/...", foreign: slices.Concat(franz, tracing, metrics)},

	{packages: "worker/publish", own: "retrytopics worker/internal/...", foreign: slices.Concat(franz, tracing, limits)},
	{packages: "worker/publish/outbox", own: "retrytopics worker/publish handlers/pgschema", foreign: slices.Concat(franz, postgres, tracing)},

	// The binary links this one, so it has neither kfake nor the kit.
	{packages: "worker/workertest/promises", own: "retrytopics worker", foreign: franz},
	{packages: "worker/workertest", own: "retrytopics/... worker worker/internal/... worker/publish", foreign: slices.Concat(franz, kfake)},

	{packages: "handlers/pgschema/...", foreign: postgres},
	{packages: "handlers/inbox", own: "worker handlers/dedup handlers/pgschema", foreign: postgres},
	{packages: "handlers/dedup/redisdedup", own: "handlers/dedup", foreign: redis},
	{packages: "handlers/...", own: "retrytopics worker", foreign: tracing},
}

// impure is the part of the standard library with I/O, goroutines or real randomness.
var impure = []string{"net/...", "os/...", "syscall", "log/...", "context", "sync/...", "crypto/rand"}

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		root, deep := strings.CutSuffix(pattern, "/...")
		return name == root || deep && strings.HasPrefix(name, root+"/")
	})
}

// allowed reports whether a package, named by its folder, may import another.
func allowed(folder, imported string) bool {
	if matches([]string{"cmd/..."}, folder) {
		return imported != module+"worker/workertest" // it would link package testing
	}
	i := slices.IndexFunc(layers, func(l layer) bool { return matches([]string{l.packages}, folder) })
	if i < 0 {
		return false
	}
	if own, ok := strings.CutPrefix(imported, module); ok {
		return matches(strings.Fields(layers[i].own), own)
	}
	if host, _, _ := strings.Cut(imported, "/"); strings.Contains(host, ".") {
		return matches(layers[i].foreign, imported)
	}
	return !layers[i].pure || !matches(impure, imported)
}

// Every file but the tests counts, whatever its build tags.
func TestImportsFollowTheLayout(t *testing.T) {
	root, checked := os.DirFS("../../.."), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir():
			if _, err := fs.Stat(root, path.Join(name, "go.mod")); err == nil || strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata" {
				return fs.SkipDir
			}
			return nil
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			checked++
			if imported, _ := strconv.Unquote(spec.Path.Value); !allowed(path.Dir(name), imported) {
				t.Errorf("%s imports %s: move the code, or change the layers here and in docs/architecture.md", name, imported)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Errorf("checked %d imports: %v", checked, err)
	}
}

func TestLayoutRefusesWrongDirections(t *testing.T) {
	for _, c := range [][2]string{
		{"offsets", "os"},
		{"offsets", module + "worker"},
		{"retrytopics", "github.com/twmb/franz-go/pkg/kgo"},
		{"retrytopics/admin", module + "worker"},
		{"worker/internal/core", "sync"},
		{"worker/internal/core", module + "worker/internal/kafka"},
		{"worker", module + "cmd/keyrail/internal/demo"},
		{"worker", module + "handlers"},
		{"worker", "github.com/twmb/franz-go/pkg/kfake"},
		{"worker", "go.opentelemetry.io/otel/sdk/trace"},
		{"worker", "github.com/prometheus/client_golang/prometheus/promhttp"},
		{"worker/publish", "github.com/jackc/pgx/v5"},
		{"handlers", "github.com/spf13/cobra"},
		{"handlers", module + "handlers/inbox"},
		{"handlers/dedup", "github.com/redis/go-redis/v9"},
		{"cmd/keyrail", module + "worker/workertest"},
		{"util", "fmt"},
	} {
		if allowed(c[0], c[1]) {
			t.Errorf("%s may import %s", c[0], c[1])
		}
	}
}
