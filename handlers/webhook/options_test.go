package webhook_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.opentelemetry.io/otel/propagation"

	"github.com/keyrail/keyrail/handlers/webhook"
	"github.com/keyrail/keyrail/worker"
)

func secret(text string, repeats int) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(text, repeats)))
}

func TestNewRefusesBadSettingsWithoutQuotingSecrets(t *testing.T) {
	t.Parallel()
	header := func(name, value string) http.Header { return http.Header{name: {value}} }
	for _, c := range []struct {
		want string
		cfg  webhook.Config
	}{
		{"secret 2 of 2", webhook.Config{Secrets: []string{secret("a", 24), "SECRET!"}}},
		{"24 to 64 bytes", webhook.Config{Secrets: []string{secret("a", 23)}}},
		{"24 to 64 bytes", webhook.Config{Secrets: []string{secret("a", 65)}}},
		{"24 to 64 bytes", webhook.Config{Secrets: []string{""}}},
		{"malformed", webhook.Config{Header: header("Authorization SECRET", "")}},
		{"malformed", webhook.Config{Header: header("", "SECRET")}},
		{"X-Key has a line break", webhook.Config{Header: header("x-key", "SECRET\r\nCookie: 1")}},
		{"Keyrail-Id is set by", webhook.Config{Header: header("keyrail-id", "SECRET")}},
		{"Webhook-Signature is set by", webhook.Config{Header: header("webhook-signature", "SECRET")}},
		{"Content-Length is set by", webhook.Config{Header: header("Content-Length", "1")}},
		{"Host is set by", webhook.Config{Header: header("HOST", "SECRET")}},
		{"content type", webhook.Config{Header: header("Content-Type", "text/plain")}},
		{"Ce-Id is set by", webhook.Config{Header: header("ce-id", "1"), CloudEvents: true}},
		{"Baggage is set by", webhook.Config{Header: header("Baggage", "a=1"), Propagator: propagation.Baggage{}}},
		{"remove one", webhook.Config{URL: "http://ada:SECRET@localhost", Header: header("authorization", "SECRET")}},
		{"content type is malformed", webhook.Config{ContentType: "json"}},
		{`has "4XX"`, webhook.Config{Statuses: webhook.Statuses{"4XX": webhook.Skip}}},
		{`has "600"`, webhook.Config{Statuses: webhook.Statuses{"600": webhook.Skip}}},
		{`the outcome "drop"`, webhook.Config{Statuses: webhook.Statuses{"409": "drop"}}},
		{"use https://", webhook.Config{TLS: new(tls.Config)}},
		{"both TLS and a Transport", webhook.Config{TLS: new(tls.Config), Transport: http.DefaultTransport}},
		{"ready URL does not start", webhook.Config{ReadyURL: "healthz?SECRET"}},
	} {
		if c.cfg.URL == "" {
			c.cfg.URL = "http://localhost"
		}
		if _, err := webhook.New(c.cfg); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %v, want %q and no secret", err, c.want)
		}
	}
}

func TestTheReferenceLibraryVerifiesSignatures(t *testing.T) {
	t.Parallel()
	old, current, other := secret("o", 24), secret("c", 64), secret("x", 32)
	post := receiverFor(t, webhook.Config{Secrets: []string{old, current + "\n"}})
	for _, value := range [][]byte{[]byte(`{"cents":5}`), {0, 0xff, '.'}, nil} {
		got := post(t.Context(), t, &worker.Record{Topic: "orders", Value: value})
		for key, want := range map[string]bool{old: true, current: true, other: false} {
			verifier, err := standardwebhooks.NewWebhook(key)
			if err != nil {
				t.Fatal(err)
			}
			if err := verifier.Verify(got.body, got.Header); (err == nil) != want {
				t.Errorf("verifying %q with %s gave %v", value, key, err)
			}
			if verifier.Verify(append(got.body, '!'), got.Header) == nil {
				t.Errorf("a changed body passes with %s", key)
			}
		}
	}
}

func TestWebhookIDNamesTheRecordWithoutDots(t *testing.T) {
	t.Parallel()
	post := receiverFor(t, webhook.Config{Secrets: []string{secret("s", 32)}})
	id := func(r worker.Record) string { return post(t.Context(), t, &r).Header.Get("Webhook-Id") }
	named := []worker.Header{{Key: "keyrail-id", Value: []byte("evt.1")}}

	ids := []string{
		id(worker.Record{Topic: "shop.orders", Attempt: 1}),
		id(worker.Record{Topic: "shop.orders", Offset: 1}),
		id(worker.Record{Topic: "shop.orders", Headers: named}),
		id(worker.Record{Topic: "shop.refunds", Headers: named}),
	}
	if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) || strings.Contains(strings.Join(ids, ""), ".") {
		t.Errorf("want different ids with no dots, got %q", ids)
	}
	if again := id(worker.Record{Topic: "shop.orders", Attempt: 3, Replays: 1}); again != ids[0] {
		t.Errorf("a later attempt has %s, the first %s", again, ids[0])
	}
	if again := id(worker.Record{Topic: "shop.orders", Offset: 9, Headers: named}); again != ids[2] {
		t.Errorf("a record that was sent again has %s, the first %s", again, ids[2])
	}
}

func TestFixedHeadersAndContentType(t *testing.T) {
	t.Parallel()
	got := receiverFor(t, webhook.Config{
		Header:      http.Header{"authorization": {"Bearer t0ken\n"}, "X-Tag": {"a", "b"}},
		ContentType: "application/x-protobuf",
	})(t.Context(), t, someRecord()).Header
	if got.Get("Authorization") != "Bearer t0ken" || !slices.Equal(got["X-Tag"], []string{"a", "b"}) || got.Get("Content-Type") != "application/x-protobuf" {
		t.Errorf("got %v", got)
	}
}

func TestReplaysAndAProducersIDArrive(t *testing.T) {
	t.Parallel()
	got := receiver(t)(t.Context(), t, &worker.Record{Replays: 2, Headers: []worker.Header{{Key: "keyrail-id", Value: []byte("é\r\n1")}}}).Header
	if got.Get("Keyrail-Replays") != "2" || got.Get("Keyrail-Id") != "%C3%A9%0D%0A1" {
		t.Errorf("got %v", got)
	}
}

func TestStatusesOverrideTheDefaults(t *testing.T) {
	t.Parallel()
	h := newHandler(t, webhook.Config{
		URL: startServer(t, func(w http.ResponseWriter, req *http.Request) {
			code, _ := strconv.Atoi(req.Header.Get("Keyrail-Offset"))
			w.Header().Set("Keyrail-Deliver-At", "2027-01-02T15:04:05Z")
			http.Error(w, "PRIVATE", code)
		}).URL,
		Statuses: webhook.Statuses{
			"4xx": webhook.Permanent, "409": webhook.Done, "410": webhook.Skip, "429": webhook.Unavailable,
			"202": webhook.Retry, "500": webhook.Unavailable,
		},
	})
	for code, want := range map[int64]string{
		409: "done", 410: "skip", 429: "unavailable", 202: "retry", 500: "unavailable",
		401: "permanent", 408: "permanent",
		200: "done", 503: "unavailable", 504: "retry",
	} {
		err := h.Handle(t.Context(), &worker.Record{Offset: code})
		if outcome(err) != want || strings.Contains(logged(err), "PRIVATE") {
			t.Errorf("%d gave %s and logs %s, want %s and no body", code, outcome(err), logged(err), want)
		}
	}
	if err := h.Handle(t.Context(), &worker.Record{Offset: 425}); !errors.As(err, new(*worker.DeferError)) {
		t.Errorf("425 with a time gave %v, want a deferral", err)
	}
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		version uint16
		http    int
	}{{tls.VersionTLS12, 2}, {tls.VersionTLS13, 1}, {tls.VersionTLS13, 2}} {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
			if len(req.TLS.PeerCertificates) != 1 || req.ProtoMajor != c.http {
				t.Errorf("got %d certificates over %s", len(req.TLS.PeerCertificates), req.Proto)
			}
		}))
		s.Config.ErrorLog = log.New(io.Discard, "", 0)
		s.TLS, s.EnableHTTP2 = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: c.version}, c.http == 2
		s.StartTLS()
		defer s.Close()
		roots := x509.NewCertPool()
		roots.AddCert(s.Certificate())

		for want, certificates := range map[string][]tls.Certificate{"done": s.TLS.Certificates, "unavailable": nil} {
			h := newHandler(t, webhook.Config{URL: s.URL, TLS: &tls.Config{RootCAs: roots, Certificates: certificates}})
			if err := h.Handle(t.Context(), someRecord()); outcome(err) != want {
				t.Errorf("%s, HTTP/%d: got %s (%v), want %s", tls.VersionName(c.version), c.http, outcome(err), err, want)
			}
		}
	}
}
