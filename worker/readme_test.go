package worker_test

import (
	"os"
	"strings"
	"testing"
)

func TestReadmeShowsTheCompiledExample(t *testing.T) {
	words := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Join(strings.Fields(string(text)), " ")
	}
	_, rest, _ := strings.Cut(words("../README.md"), "```go")
	code, _, _ := strings.Cut(rest, "```")
	if !strings.Contains(code, "worker.New") || !strings.Contains(words("example_test.go"), code) {
		t.Errorf("the README's first Go block is not part of example_test.go: %s", code)
	}
}
