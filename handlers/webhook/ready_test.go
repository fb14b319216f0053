package webhook_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keyrail/keyrail/handlers/webhook"
)

func TestWaitReadyAsksUntilTheServiceSaysYes(t *testing.T) {
	t.Parallel()
	var probes atomic.Int32
	s := startServer(t, func(w http.ResponseWriter, req *http.Request) {
		if user, _, _ := req.BasicAuth(); req.Method != http.MethodGet || req.RequestURI != "/healthz?SECRET" || user != "SECRET" || req.Header.Get("X-Key") != "SECRET" {
			t.Errorf("got %s %s with %v", req.Method, req.RequestURI, req.Header)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader([]int{503, 302, 204}[probes.Add(1)-1])
	})
	h := newHandler(t, webhook.Config{
		URL: "http://SECRET@" + s.Listener.Addr().String() + "/events?q", ReadyURL: "/healthz?SECRET", Header: http.Header{"X-Key": {"SECRET"}},
	})
	var log strings.Builder
	if err := h.WaitReady(t.Context(), slog.New(slog.NewTextHandler(&log, nil))); err != nil || probes.Load() != 3 {
		t.Errorf("got %v after %d probes, want 3", err, probes.Load())
	}
	if got := log.String(); !strings.Contains(got, "answered 503") || strings.Contains(got, "answered 302") || strings.Contains(got, "SECRET") {
		t.Errorf("want the first reason alone and no secret in the log:\n%s", got)
	}
}

func TestWaitReadyKeepsCredentialsFromAnotherHostAndEndsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	other := startServer(t, func(w http.ResponseWriter, req *http.Request) {
		if got := req.Header.Get("Authorization"); got != "" {
			t.Errorf("another host got %q", got)
		}
		cancel()
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	h := newHandler(t, webhook.Config{URL: closedURL(t), ReadyURL: other.URL, Header: http.Header{"Authorization": {"Bearer t0ken"}}})
	if err := h.WaitReady(ctx, slog.New(slog.DiscardHandler)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestWithoutAReadyURLThereIsNoWait(t *testing.T) {
	t.Parallel()
	if err := newHandler(t, webhook.Config{URL: closedURL(t)}).WaitReady(t.Context(), slog.New(slog.DiscardHandler)); err != nil {
		t.Error(err)
	}
}
