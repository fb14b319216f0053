package webhook_test

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/keyrail/keyrail/handlers/webhook"
	"github.com/keyrail/keyrail/worker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newHandler(t testing.TB, cfg webhook.Config) *webhook.Handler {
	t.Helper()
	h, err := webhook.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func startServer(t testing.TB, serve http.HandlerFunc) *httptest.Server {
	s := httptest.NewServer(serve)
	t.Cleanup(s.Close)
	return s
}

// serve returns a handler that posts to a new server.
func serve(t testing.TB, serve http.HandlerFunc) worker.Handler {
	t.Helper()
	return newHandler(t, webhook.Config{URL: startServer(t, serve).URL})
}

func someRecord() *worker.Record {
	return &worker.Record{Topic: "orders", Key: []byte("k"), Value: []byte("v"), Attempt: 1}
}

// outcome names what the worker does with err.
func outcome(err error) string {
	switch {
	case err == nil:
		return "done"
	case errors.Is(err, worker.ErrSkipped):
		return "skip"
	case errors.Is(err, worker.ErrPermanent):
		return "permanent"
	case errors.Is(err, worker.ErrUnavailable):
		return "unavailable"
	}
	return "retry"
}

func logged(err error) string {
	var log strings.Builder
	slog.New(slog.NewTextHandler(&log, nil)).Info("failed", "error", err)
	return log.String()
}
