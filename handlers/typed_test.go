package handlers_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest"
)

type invoice struct {
	Customer string `json:"customer"`
	Cents    int    `json:"cents"`
}

func call(t *testing.T, h worker.Handler, r *worker.Record) workertest.Result {
	t.Helper()
	return workertest.Call(t, worker.Route{Handler: h}, r)
}

func ExampleJSON() {
	h := handlers.JSON(func(_ context.Context, r *worker.Record, inv *invoice) error {
		if inv == nil {
			fmt.Printf("%s was deleted\n", r.Key)
			return nil
		}
		fmt.Printf("%s: %s owes %d cents\n", r.Key, inv.Customer, inv.Cents)
		return nil
	})

	for _, value := range [][]byte{[]byte(`{"customer":"Ada","cents":1200}`), nil, []byte(`{"cents":`)} {
		if err := h.Handle(context.Background(), &worker.Record{Key: []byte("inv-1"), Value: value}); err != nil {
			fmt.Println("permanent:", errors.Is(err, worker.ErrPermanent))
		}
	}
	// Output:
	// inv-1: Ada owes 1200 cents
	// inv-1 was deleted
	// permanent: true
}

func TestJSONGivesEachRecordAFreshValue(t *testing.T) {
	var got []*invoice
	h := handlers.JSON(func(_ context.Context, _ *worker.Record, inv *invoice) error {
		got = append(got, inv)
		return nil
	})
	want := []invoice{{"Ada", 5}, {"", 7}, {}}
	for _, value := range []string{`{"customer":"Ada","cents":5}`, `{"cents":7}`, `null`} {
		if result := call(t, h, workertest.NewRecord("k", value)); result.Outcome != workertest.Done {
			t.Fatalf("%s: %v", value, result)
		}
	}
	for i := range want {
		if got[i] == nil || *got[i] != want[i] {
			t.Errorf("record %d decoded as %v, want %v", i, got[i], want[i])
		}
	}
}

func TestUndecodableJSONIsPermanent(t *testing.T) {
	h := handlers.JSON(func(context.Context, *worker.Record, *invoice) error {
		t.Error("the function was called")
		return nil
	})
	for _, value := range []string{"", "{", `{"cents":"five"}`, `{} {}`, "\xff"} {
		if got := call(t, h, workertest.NewRecord("k", value)); got.Outcome != workertest.Permanent {
			t.Errorf("%q is %v, want a permanent failure", value, got)
		}
	}
}

func TestTombstoneSkipsTheDecoderAndKeepsTheFunctionsResult(t *testing.T) {
	result := errors.New("the ledger is busy")
	h := handlers.Typed(
		func([]byte, *int) error { return errors.New("the decoder was called") },
		func(_ context.Context, _ *worker.Record, n *int) error {
			if n != nil {
				t.Errorf("value = %d, want nil", *n)
			}
			return result
		})
	if got := call(t, h, new(worker.Record)); got.Outcome != workertest.Retry || !errors.Is(got.Err, result) {
		t.Errorf("got %v, want a retry for the function's own error", got)
	}
}

func TestDecoderMayChooseTheOutcome(t *testing.T) {
	down := errors.New("registry is down")
	for want, chosen := range map[workertest.Outcome]error{
		workertest.Unavailable: worker.Unavailable(down),
		workertest.Retry:       worker.RetryAfter(time.Second, down),
		workertest.Skipped:     worker.Skip("other schema"),
	} {
		h := handlers.Typed(
			func([]byte, *int) error { return chosen },
			func(context.Context, *worker.Record, *int) error { return nil })
		if got := call(t, h, workertest.NewRecord("k", "1")); got.Outcome != want || !errors.Is(got.Err, chosen) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestDecodeErrorKeepsThePayloadOutOfLogs(t *testing.T) {
	const payload = "card-4111"
	h := handlers.Typed(
		func(data []byte, n *int) (err error) { *n, err = strconv.Atoi(string(data)); return err },
		func(context.Context, *worker.Record, *int) error { return nil })
	err := call(t, h, workertest.NewRecord("k", payload)).Err

	if !errors.Is(err, strconv.ErrSyntax) || !strings.Contains(err.Error(), payload) {
		t.Errorf("error = %v, want the decoder's, with its full text", err)
	}
	var log strings.Builder
	slog.New(slog.NewTextHandler(&log, nil)).Info("failed", "error", err)
	if strings.Contains(log.String(), payload) || !strings.Contains(log.String(), "decode int") {
		t.Errorf("log = %s, want the type and no payload", log.String())
	}
}
