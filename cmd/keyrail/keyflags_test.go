package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestAPrintedKeyFlagNamesTheSameKey(t *testing.T) {
	for _, key := range []string{"order-7", "", "--yes", "it's $(echo x) `echo y` *;", "a\nb", "\x00\xff"} {
		words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+keyFlag([]byte(key))).Output()
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		cmd := &cobra.Command{}
		addKeyFlags(cmd, &got, "")
		if err := cmd.ParseFlags(strings.Split(string(words), "\n")[:2]); err != nil || got == nil || string(got) != key {
			t.Errorf("%s gives key %q and error %v", keyFlag([]byte(key)), got, err)
		}
	}
}
