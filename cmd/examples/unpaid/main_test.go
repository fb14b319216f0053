package main

import (
	"context"
	"maps"
	"strings"
	"testing"
	"time"
)

func TestOnlyTheUnpaidOrderIsCancelled(t *testing.T) {
	const timeToPay = time.Second
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var out strings.Builder
	began := time.Now()
	if err := run(ctx, &out, timeToPay); err != nil {
		t.Fatal(err)
	}
	if took := time.Since(began); took < timeToPay {
		t.Errorf("the deadlines had passed after %v", took)
	}

	got := map[string]string{}
	for line := range strings.Lines(out.String()) {
		words := strings.Fields(line)
		got[words[1]] += words[2] + " "
	}
	want := map[string]string{"order-1": "placed paid kept: ", "order-2": "placed cancelled: ", "order-3": "placed paid kept: "}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
