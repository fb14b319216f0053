package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestEachKindIsSentWithinItsLimit(t *testing.T) {
	const users = 20
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out, users); err != nil {
		t.Fatal(err)
	}
	for _, c := range channels {
		var sent int
		var seconds float64
		_, line, _ := strings.Cut(out.String(), c.kind+": ")
		if _, err := fmt.Sscanf(line, "sent %d in %f s", &sent, &seconds); err != nil || sent != users {
			t.Errorf("want %d of kind %s (%v) in:\n%s", users, c.kind, err, &out)
		}
		// A limit makes up for 20 ms of idle time, and the first call does not wait.
		if least := (users-1)/c.perSecond - 0.03; seconds < least {
			t.Errorf("%s took %v s, and its limit allows no less than %v", c.kind, seconds, least)
		}
	}
}
