package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/tlsfiles/tlstest"
)

func TestWebhookSettingsReachTheRequest(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	produce(t, broker, "a:paid")
	ca := tlstest.NewCA(t)
	requests := make(chan *http.Request, 1)
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		requests <- req
		w.WriteHeader(http.StatusGone)
	}))
	service.TLS = ca.Issue(t, "127.0.0.1").Server(ca)
	service.StartTLS()
	t.Cleanup(service.Close)

	me, keys := ca.Issue(t, "worker"), []string{strings.Repeat("a", 24), strings.Repeat("b", 32), strings.Repeat("c", 32)}
	secret := func(i int) string { return "whsec_" + base64.StdEncoding.EncodeToString([]byte(keys[i])) }
	c := start(t, runArgs(broker, service.URL,
		"--webhook-ca-file", saveAs(t, "ca", ca.Cert), "--webhook-cert-file", saveAs(t, "crt", me.Cert), "--webhook-key-file", saveAs(t, "key", me.Key),
		"--webhook-secret", secret(0), "--webhook-secret-file", saveAs(t, "secrets", secret(1)+"\r\n"+secret(2)+"\n"),
		"--webhook-header", "X-Team=a=b, c", "--webhook-header", "X-Curl: d", "--webhook-header-file", "Authorization="+saveAs(t, "token", "Bearer e\n"),
		"--webhook-content-type", "text/plain", "--webhook-cloudevents", "--webhook-status", "4XX=skip")...)
	req := receive(t, requests, "a call")
	c.stop()
	c.expectExit(t, 0)
	expectText(t, c.stdout.String(), "1 skipped")

	var signatures []string
	for _, key := range keys {
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write([]byte(req.Header.Get("Webhook-Id") + "." + req.Header.Get("Webhook-Timestamp") + ".paid"))
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	for name, want := range map[string]string{
		"X-Team": "a=b, c", "X-Curl": "d", "Authorization": "Bearer e", "Content-Type": "text/plain", "Ce-Specversion": "1.0",
		"Webhook-Signature": strings.Join(signatures, " "),
	} {
		if got := req.Header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestRotatedWebhookTokenEndsAnOutage(t *testing.T) {
	t.Parallel()
	_, broker := startBroker(t)
	produce(t, broker, "a:1")
	tokens := make(chan string, 1000)
	url := startService(t, func(req *http.Request, _ string) int {
		token := req.Header.Get("Authorization")
		if tokens <- token; token != "new" {
			return http.StatusUnauthorized
		}
		return http.StatusOK
	})
	file := saveAs(t, "token", "old")
	c := start(t, runArgs(broker, url, "--webhook-header-file", "Authorization="+file)...)
	token := receive(t, tokens, "a call")
	if err := os.Rename(saveAs(t, "token", "new"), file); err != nil {
		t.Fatal(err)
	}
	for calls := 0; token != "new"; token = receive(t, tokens, "a call") {
		if calls++; calls > 30 {
			t.Fatal("the new token is not in use")
		}
	}
	c.stop()
	c.expectExit(t, 0)
	expectText(t, c.stdout.String(), "1 succeeded", "0 dead-lettered")
}

func TestRunWaitsForTheWebhookBeforeJoining(t *testing.T) {
	t.Parallel()
	cluster, broker := startBroker(t)
	produce(t, broker, "a:1")
	var ready atomic.Bool
	cluster.ControlKey(kmsg.JoinGroup.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if !ready.Load() {
			t.Error("the worker joined before the webhook was ready")
		}
		return nil, nil, false
	})
	called := make(chan struct{}, 1)
	url := startService(t, func(req *http.Request, _ string) int {
		if !ready.Load() {
			return http.StatusServiceUnavailable
		}
		if req.Method == http.MethodPost {
			called <- struct{}{}
		}
		return http.StatusOK
	})
	waiting := func() *invocation {
		c := start(t, runArgs(broker, url, "--webhook-ready", url+"/ready", "--listen", "127.0.0.1:0")...)
		c.stderr.await(t, "waiting for the webhook")
		return c
	}

	stopped := waiting()
	stopped.stop()
	stopped.expectExit(t, 0)

	base := "http://" + waiting().stderr.await(t, `address=(\S+)\n`)
	_, metrics := get(t, base+"/metrics")
	expectText(t, metrics, `keyrail_joined{group="billing"} 0`)
	for path, want := range map[string]int{"/livez": http.StatusOK, "/metrics": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		if got, _ := get(t, base+path); got != want {
			t.Errorf("%s answered %d while waiting, want %d", path, got, want)
		}
	}
	ready.Store(true)
	receive(t, called, "a call")
}
