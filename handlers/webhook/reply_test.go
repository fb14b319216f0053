package webhook_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/handlers/webhook"
	"github.com/keyrail/keyrail/worker"
)

func TestStatusDecidesTheOutcome(t *testing.T) {
	t.Parallel()
	h := serve(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/" {
			t.Errorf("a redirect was followed to %s", req.URL.Path)
		}
		code, _ := strconv.Atoi(req.Header.Get("Keyrail-Offset"))
		w.Header().Set("Location", req.Header.Get("Keyrail-Key"))
		w.WriteHeader(code)
	})
	for want, codes := range map[string][]int64{
		"done":        {200, 201, 202, 204, 299},
		"permanent":   {400, 413, 415, 422},
		"unavailable": {300, 301, 302, 303, 304, 307, 308, 401, 403, 404, 405, 429, 502, 503},
		"retry":       {402, 408, 409, 410, 418, 431, 500, 501, 504, 599, 999},
	} {
		for _, code := range codes {
			for _, location := range []string{"/elsewhere", ":not a URL"} {
				if err := h.Handle(t.Context(), &worker.Record{Offset: code, Key: []byte(location)}); outcome(err) != want {
					t.Errorf("%d gave %s (%v), want %s", code, outcome(err), err, want)
				}
			}
		}
	}
}

func TestOnlyTooEarlyWithATimeDefers(t *testing.T) {
	t.Parallel()
	reply := func(code int, until string) error {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Keyrail-Deliver-At", until)
			w.WriteHeader(code)
		}).Handle(t.Context(), someRecord())
	}
	const soon = "2027-01-02T15:04:05Z"
	if d, ok := errors.AsType[*worker.DeferError](reply(425, soon)); !ok || d.Until.Format(time.RFC3339) != soon {
		t.Errorf("425 with a time gave %v", d)
	}
	if err := reply(200, soon); err != nil {
		t.Errorf("200 with a time gave %v", err)
	}
	for want, err := range map[string]error{"answered 500": reply(500, soon), "answered 425": reply(425, ""), "is malformed": reply(425, "soon")} {
		if errors.As(err, new(*worker.DeferError)) || outcome(err) != "retry" || !strings.Contains(logged(err), want) {
			t.Errorf("want a retry that logs %q, got %v", want, err)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	t.Parallel()
	date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
	const day = 24 * time.Hour
	for _, c := range []struct {
		code        int
		value       string
		least, most time.Duration
		outcome     string
	}{
		{500, "7", 7 * time.Second, 7 * time.Second, "retry"},
		{429, "120", 2 * time.Minute, 2 * time.Minute, "unavailable"},
		{503, date(2 * time.Hour), time.Hour, 2 * time.Hour, "unavailable"},
		{503, "86401", day, day, "unavailable"},
		{500, "99999999999999999999999", day, day, "retry"},
		{500, "Fri, 31 Dec 9999 23:59:59 GMT", day, day, "retry"},
		{500, date(-time.Hour), 0, 0, "retry"},
		{500, "-5", 0, 0, "retry"},
		{500, "soon", 0, 0, "retry"},
		{422, "7", 0, 0, "permanent"},
		{200, "7", 0, 0, "done"},
	} {
		err := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", c.value)
			w.WriteHeader(c.code)
		}).Handle(t.Context(), someRecord())
		var delay time.Duration
		if after, ok := errors.AsType[*worker.RetryAfterError](err); ok {
			delay = after.Delay
		}
		if outcome(err) != c.outcome || delay < c.least || delay > c.most {
			t.Errorf("%d with %q gave %s after %v, want %s after %v to %v", c.code, c.value, outcome(err), delay, c.outcome, c.least, c.most)
		}
	}
}

func TestNoConnectionIsUnavailable(t *testing.T) {
	t.Parallel()
	secure := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
	secure.StartTLS()
	defer secure.Close()

	for name, cfg := range map[string]webhook.Config{
		"refused":                  {URL: closedURL(t)},
		"untrusted certificate":    {URL: secure.URL},
		"client certificate asked": {URL: secure.URL, Transport: secure.Client().Transport},
	} {
		err := newHandler(t, cfg).Handle(t.Context(), someRecord())
		if outcome(err) != "unavailable" || !strings.Contains(logged(err), "no connection") {
			t.Errorf("%s: %s (%v), want unavailable", name, outcome(err), err)
		}
	}
}

// closedURL returns an address that refuses connections for as long as the
// test runs: the local end of an open connection, which nothing can listen on.
func closedURL(t *testing.T) string {
	conn, err := net.Dial("tcp", startServer(t, nil).Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return "http://" + conn.LocalAddr().String()
}

// hangUp returns a server function that writes raw and closes the connection.
func hangUp(t *testing.T, raw string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = io.WriteString(conn, raw)
		conn.Close()
	}
}

func TestBrokenConnectionIsARetry(t *testing.T) {
	t.Parallel()
	for _, raw := range []string{"", "HTTP/1.1 200 OK\r\nContent-", "not HTTP\r\n\r\n"} {
		if err := serve(t, hangUp(t, raw)).Handle(t.Context(), someRecord()); outcome(err) != "retry" {
			t.Errorf("%q gave %s (%v), want retry", raw, outcome(err), err)
		}
	}
}

func TestEndedContextIsARetry(t *testing.T) {
	t.Parallel()
	for _, cause := range []error{context.DeadlineExceeded, context.Canceled} {
		ctx, end := context.WithCancelCause(t.Context())
		err := serve(t, func(_ http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			end(cause)
			<-req.Context().Done()
		}).Handle(ctx, someRecord())
		if outcome(err) != "retry" || !errors.Is(err, cause) {
			t.Errorf("%v gave %s (%v), want retry", cause, outcome(err), err)
		}
	}
}

func TestHeadersThatTheServerRefusesAreNoOutage(t *testing.T) {
	t.Parallel()
	s := httptest.NewUnstartedServer(nil)
	s.Config.MaxHeaderBytes = 8 << 10
	s.Start()
	defer s.Close()

	r := &worker.Record{Key: []byte(strings.Repeat("k", 900<<10))}
	if err := newHandler(t, webhook.Config{URL: s.URL}).Handle(t.Context(), r); outcome(err) != "retry" {
		t.Errorf("got %s (%v), want retry", outcome(err), err)
	}
}

func TestSuccessDoesNotDependOnTheBody(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]http.HandlerFunc{
		"cut short": hangUp(t, "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nok"),
		"stalled": func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			_ = http.NewResponseController(w).Flush()
			<-req.Context().Done()
		},
		"endless": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		},
	} {
		if err := serve(t, reply).Handle(t.Context(), someRecord()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSecretsAndRepliesStayOutOfLogs(t *testing.T) {
	t.Parallel()
	status := func(code int) string {
		return startServer(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "PRIVATE", code) }).URL
	}
	for _, c := range []struct {
		url, inLog  string
		quotesReply bool
	}{
		{status(422), "422 Unprocessable Entity", true},
		{status(500), "500 Internal Server Error", true},
		{status(404), "404 Not Found", false},
		{startServer(t, hangUp(t, "PRIVATE\r\n\r\n")).URL, "no valid HTTP reply", true},
		{startServer(t, hangUp(t, "")).URL, "the connection closed", false},
		{closedURL(t), "no connection", false},
	} {
		host := strings.TrimPrefix(c.url, "http://")
		err := newHandler(t, webhook.Config{URL: "http://SECRET:SECRET@" + host + "/SECRET?token=SECRET"}).Handle(t.Context(), someRecord())
		if strings.Contains(err.Error(), "SECRET") || strings.Contains(err.Error(), "PRIVATE") != c.quotesReply {
			t.Errorf("error = %v, want no secret, and the reply quoted: %t", err, c.quotesReply)
		}
		if line := logged(err); strings.Contains(line, "SECRET") || strings.Contains(line, "PRIVATE") ||
			!strings.Contains(line, host) || !strings.Contains(line, c.inLog) {
			t.Errorf("log = %s, want only the host and %q", line, c.inLog)
		}
	}
}
