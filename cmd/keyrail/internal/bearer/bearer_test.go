package bearer

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func newSource(t *testing.T, log *strings.Builder, serve http.HandlerFunc) *Source {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		serve(w, req)
	}))
	t.Cleanup(server.Close)
	endpoint, err := url.Parse(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return New(Config{URL: endpoint, ClientID: "app", Secret: func() string { return "hunter2" }, Logger: slog.New(slog.NewTextHandler(log, nil))})
}

func TestTokenIsRenewedEarlyAndOutlastsAnOutage(t *testing.T) {
	var issued atomic.Int32
	var down atomic.Bool
	var log strings.Builder
	s := newSource(t, &log, func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, `{"access_token": "t%d", "expires_in": 6000}`, issued.Add(1))
	})
	start := time.Now()
	for _, step := range []struct {
		minute int
		down   bool
		want   string
	}{
		{0, false, "t1"}, {70, false, "t1"}, {80, false, "t2"},
		{160, true, "t2"}, {175, true, "t2"}, {181, true, ""},
		{181, false, ""}, // it does not ask again at once
		{182, false, "t3"},
	} {
		down.Store(step.down)
		s.now = func() time.Time { return start.Add(time.Duration(step.minute) * time.Minute) }
		if got, err := s.Token(t.Context()); got != step.want || (err != nil) != (got == "") {
			t.Errorf("minute %d: got %q and %v, want %q", step.minute, got, err, step.want)
		}
	}
	if strings.Count(log.String(), "cannot renew") != 1 {
		t.Errorf("want one warning, got:\n%s", &log)
	}
}

func TestTokenOfUnstatedLifeIsNotKeptForEver(t *testing.T) {
	var issued atomic.Int32
	s := newSource(t, new(strings.Builder), func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token": "t%d"}`, issued.Add(1))
	})
	first, _ := s.Token(t.Context())
	s.now = func() time.Time { return time.Now().Add(unstatedLife) }
	if second, err := s.Token(t.Context()); first != "t1" || second != "t2" {
		t.Errorf("got %q and %q: %v", first, second, err)
	}
}

func TestRefusalNamesItsCureAndNotTheSecret(t *testing.T) {
	for want, answer := range map[string]struct {
		status int
		body   string
	}{
		"invalid_client: check the client's id": {401, `{"error": "invalid_client", "error_description": "hunter2 is wrong"}`},
		"status 400":                            {400, `{"error": "hunter2"}`},
		"status 500":                            {500, `hunter2`},
		"status 307":                            {307, ``},
		"no access token":                       {200, `hunter2`},
	} {
		s := newSource(t, new(strings.Builder), func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/elsewhere" {
				t.Error("the secret followed a redirect")
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(answer.status)
			fmt.Fprint(w, answer.body)
		})
		_, err := s.Token(t.Context())
		if !errors.As(err, new(*Error)) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
