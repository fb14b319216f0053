package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/tlsfiles/tlstest"
)

// hushed is a secret that must show in no output.
const hushed = "hunter2"

func remount(t *testing.T, path, text string) {
	t.Helper()
	noError(t, os.WriteFile(path, []byte(text), 0o600))
}

func identityFlags(t *testing.T, id tlstest.Identity) []string {
	return []string{"--tls-cert-file", saveAs(t, "file", id.Cert), "--tls-key-file", saveAs(t, "file", id.Key)}
}

func passwordFlags(t *testing.T, m mechanism, user, password string) []string {
	return []string{"--sasl-mechanism", string(m), "--sasl-user", user, "--sasl-password-file", saveAs(t, "file", password+"\n")}
}

// startWith starts a command line that is given in parts.
func startWith(t *testing.T, parts ...[]string) *invocation {
	return start(t, slices.Concat(parts...)...)
}

// A doorway is a kfake, with the topic "orders", whose connections can be cut.
type doorway struct {
	*kfake.Cluster
	net.Listener

	mu    sync.Mutex
	conns []net.Conn
}

func startDoorway(t *testing.T, options ...kfake.Opt) *doorway {
	t.Helper()
	d := new(doorway)
	var err error
	d.Cluster, err = kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"),
		kfake.ListenFn(func(network, addr string) (_ net.Listener, err error) {
			d.Listener, err = net.Listen(network, addr)
			return accepting{d.Listener, d}, err
		}))...)
	noError(t, err)
	t.Cleanup(d.Cluster.Close)
	return d
}

type accepting struct {
	net.Listener
	d *doorway
}

func (a accepting) Accept() (net.Conn, error) {
	conn, err := a.Listener.Accept()
	if err == nil {
		a.d.mu.Lock()
		defer a.d.mu.Unlock()
		a.d.conns = append(a.d.conns, conn)
	}
	return conn, err
}

func (d *doorway) cut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conn := range d.conns {
		conn.Close()
	}
	d.conns = nil
}

func (d *doorway) flags() []string { return []string{"--brokers", d.Addr().String()} }

// startTokenEndpoint returns the flags for an endpoint with TLS, at which the
// client "app" gets what issue returns, good for a second.
func startTokenEndpoint(t *testing.T, issue func(*http.Request) string) []string {
	ca := tlstest.NewCA(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := req.BasicAuth(); id != "app" || secret != hushed {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "%s is wrong"}`, req.FormValue("client_secret"))
			return
		}
		fmt.Fprintf(w, `{"access_token": %q, "expires_in": 1}`, issue(req))
	}))
	server.TLS = ca.Issue(t, "127.0.0.1").Server()
	server.StartTLS()
	t.Cleanup(server.Close)
	return []string{
		"--sasl-mechanism", "oauthbearer", "--oauth-token-url", server.URL, "--oauth-ca-file", saveAs(t, "file", ca.Cert),
		"--oauth-client-id", "app", "--oauth-client-secret-file", saveAs(t, "file", hushed),
	}
}

// startEcho returns the URL of a webhook that takes all records, and their values.
func startEcho(t *testing.T) (string, <-chan string) {
	values := make(chan string, 1000)
	return startService(t, func(_ *http.Request, body string) int {
		values <- body
		return http.StatusOK
	}), values
}

// awaitValue passes over other values, which a cut connection may repeat.
func awaitValue(t *testing.T, values <-chan string, want string) {
	t.Helper()
	for receive(t, values, "the record "+want) != want {
		continue
	}
}
