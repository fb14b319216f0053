package webhook_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/keyrail/keyrail/handlers/webhook"
)

func TestNewRefusesABadURLWithoutQuotingIt(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"":                               "does not start with http://",
		"localhost:8080/SECRET":          "does not start with http://",
		"ftp://localhost/SECRET":         "does not start with http://",
		"http:///SECRET":                 "no host",
		"http://:8080/SECRET":            "no host",
		"http://user:SECRET/x@localhost": "malformed",
		"http://localhost:99999/SECRET":  "port",
	} {
		_, err := webhook.New(webhook.Config{URL: url})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q gave %v, want %q and no secret", url, err, want)
		}
	}
}

func TestURLGivesPathQueryAndCredentials(t *testing.T) {
	t.Parallel()
	s := startServer(t, func(_ http.ResponseWriter, req *http.Request) {
		user, password, _ := req.BasicAuth()
		if user != "ada" || password != "p@ss" || req.RequestURI != "/a%2Fb?q=x%20y" {
			t.Errorf("got %s as %q with %q", req.RequestURI, user, password)
		}
	})
	h := newHandler(t, webhook.Config{URL: "http://ada:p%40ss@" + s.Listener.Addr().String() + "/a%2Fb?q=x y"})
	if err := h.Handle(t.Context(), someRecord()); err != nil {
		t.Fatal(err)
	}
}

func TestConnectionsAreReusedAtHighConcurrency(t *testing.T) {
	t.Parallel()
	const calls, rounds = 150, 3
	var (
		arrived sync.WaitGroup
		mu      sync.Mutex
		conns   = map[string]bool{}
	)
	h := serve(t, func(w http.ResponseWriter, req *http.Request) {
		mu.Lock()
		conns[req.RemoteAddr] = true
		mu.Unlock()
		arrived.Done()
		arrived.Wait() // all of a round's calls are in flight at once
		http.Error(w, strings.Repeat("a long page ", 1000), http.StatusInternalServerError)
	})
	for range rounds {
		arrived.Add(calls)
		var round sync.WaitGroup
		for range calls {
			round.Go(func() {
				if err := h.Handle(t.Context(), someRecord()); outcome(err) != "retry" {
					t.Errorf("got %v, want a retry", err)
				}
			})
		}
		round.Wait()
	}
	// Without reuse there would be nearly calls × rounds. net/http may give up
	// the odd connection on a busy machine.
	if len(conns) >= 2*calls {
		t.Errorf("%d rounds of %d calls opened %d connections", rounds, calls, len(conns))
	}
}
