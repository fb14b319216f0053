package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestCompletion(t *testing.T) {
	t.Parallel()
	files, words := fmt.Sprint(":", int(cobra.ShellCompDirectiveDefault)), fmt.Sprint(":", int(cobra.ShellCompDirectiveNoFileComp))
	for line, want := range map[string]string{
		"run --order":            "key partition none " + words,
		"run --config":           files,
		"run --webhook-key-file": files,
		"run --group":            words,
		"produce":                files,
		"export --tls-ca-file":   files,
	} {
		c := start(t, append(strings.Fields("__completeNoDesc "+line), "")...)
		c.expectExit(t, 0)
		if got := strings.Join(strings.Fields(c.stdout.String()), " "); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
