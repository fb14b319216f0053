package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// startAnswering is [start] at a terminal, where answer is typed.
func startAnswering(t *testing.T, answer string, args ...string) *invocation {
	return startIn(context.WithValue(context.Background(), keyboardKey{}, strings.NewReader(answer)), t, args...)
}

func askWith(ctx context.Context, c consent) (agreed bool, stderr string, err error) {
	var out strings.Builder
	cmd := &cobra.Command{}
	cmd.SetContext(ctx)
	cmd.SetErr(&out)
	agreed, err = c.ask(cmd, "Go\x1b on?")
	return agreed, out.String(), err
}

func TestOnlyYesIsConsent(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, "YES\r\n": true, "\n": false, "": false, "n\ny\n": false, "yeah\n": false} {
		agreed, stderr, err := askWith(context.WithValue(t.Context(), keyboardKey{}, strings.NewReader(answer)), consent{})
		if _, isFailure := errors.AsType[failure](err); agreed != want || isFailure == want || stderr != `Go\x1b on? [y/N] ` {
			t.Errorf("answer %q: agreed %v, error %v, asked %q", answer, agreed, err, stderr)
		}
	}
}

func TestFlagsAnswerWithoutAsking(t *testing.T) {
	for c, want := range map[consent]bool{{yes: true}: true, {dryRun: true}: false, {dryRun: true, yes: true}: false} {
		if agreed, stderr, err := askWith(t.Context(), c); agreed != want || err != nil || strings.Contains(stderr, "?") {
			t.Errorf("%+v: agreed %v, error %v, printed %q", c, agreed, err, stderr)
		}
	}
}

func TestAnInterruptEndsTheQuestion(t *testing.T) {
	keyboard, keys := io.Pipe()
	defer keys.Close()
	ctx, interrupt := context.WithCancel(context.WithValue(t.Context(), keyboardKey{}, keyboard))
	interrupt()
	if agreed, _, err := askWith(ctx, consent{}); agreed || err == nil {
		t.Errorf("agreed %v, error %v", agreed, err)
	}
}
