//go:build integration

package main

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/tlsfiles/tlstest"
)

// secretPath returns the path of a file that kafka.sh made for KAFKA_SECURE.
func secretPath(t *testing.T, name string) string {
	dir := os.Getenv("KEYRAIL_TEST_SECRETS")
	if dir == "" {
		t.Fatal("start Kafka with KAFKA_SECURE=1, and set KEYRAIL_TEST_SECRETS to what 'kafka.sh secrets' prints")
	}
	return filepath.Join(dir, name)
}

// listenerFlags are for the listener "sasl" or "mtls".
func listenerFlags(t *testing.T, listener string) []string {
	addr, err := os.ReadFile(secretPath(t, listener+"-broker"))
	noError(t, err)
	return []string{"--brokers", strings.TrimSpace(string(addr)), "--tls-ca-file", secretPath(t, "ca.pem")}
}

func startGuarded(t *testing.T) *guarded {
	return newGuarded(t, newClient(t, os.Getenv("KEYRAIL_TEST_BROKERS")), listenerFlags(t, "sasl"))
}

// unsignedToken returns a token that Kafka's validator for tests takes for an hour.
func unsignedToken(user string) string {
	encode := base64.RawURLEncoding.EncodeToString
	now := time.Now().Unix()
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, user, now-60, now+3600)) + "."
}

func TestSecuredKafkaTakesEachLogin(t *testing.T) {
	t.Parallel()
	pair, err := tls.LoadX509KeyPair(secretPath(t, "ca.pem"), secretPath(t, "ca.key"))
	noError(t, err)
	ca, sasl := tlstest.Identity{Pair: pair}, listenerFlags(t, "sasl")

	// Each returns the name that the broker will know the user by, and its flags.
	for name, login := range map[string]func(g *guarded, user string) (string, []string){
		"mutual TLS": func(g *guarded, user string) (string, []string) {
			return "CN=" + user, append(listenerFlags(g.t, "mtls"), identityFlags(g.t, ca.Issue(g.t, user))...)
		},
		"plain": func(g *guarded, _ string) (string, []string) {
			return "plain", slices.Concat(sasl, passwordFlags(g.t, saslPlain, "plain", "plain-password"))
		},
		"scram-sha-256": func(g *guarded, user string) (string, []string) { return user, g.enrol(user, saslSHA256) },
		"scram-sha-512": func(g *guarded, user string) (string, []string) { return user, g.enrol(user, saslSHA512) },
		"token file": func(g *guarded, user string) (string, []string) {
			return user, slices.Concat(sasl, []string{"--sasl-mechanism", "oauthbearer", "--oauth-token-file", saveAs(g.t, "file", unsignedToken(user))})
		},
		"client credentials": func(g *guarded, user string) (string, []string) {
			endpoint := startTokenEndpoint(g.t, func(*http.Request) string { return unsignedToken(user) })
			return user, slices.Concat(sasl, endpoint, []string{"--oauth-extension", "pool=7"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startGuarded(t)
			user, flags := login(g, rand.Text())
			route := g.route("--side-topics", "none")
			g.allow(user, runDoctor(t, exitFailure, route, flags).ACLs, "worker")

			url, values := startEcho(t)
			g.send("k:one")
			startWith(t, []string{"run", "--webhook", url}, route, flags)
			awaitValue(t, values, "one")
		})
	}
}

// The broker ends each session after three seconds, and asks for a login on the same connection.
// It gets the new password before the worker does.
func TestSecuredKafkaTakesARotatedPassword(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	user, route := rand.Text(), g.route("--retry", "none")
	flags := g.enrol(user, saslSHA512)
	g.allow(user, runDoctor(t, exitFailure, route, flags).ACLs, "worker", "creator")
	url, values := startEcho(t)
	g.send("k:before")
	run := startWith(t, []string{"run", "--webhook", url}, route, flags)
	awaitValue(t, values, "before")

	g.setPassword(user, kadm.ScramSha512, "rotated")
	run.stderr.await(t, "SASL_AUTHENTICATION_FAILED")
	remount(t, flags[len(flags)-1], "rotated")
	run.stderr.await(t, "read a changed file")
	g.send("k:after")
	awaitValue(t, values, "after")
	g.awaitCommit(2)
}

func TestSecuredKafkaRefusalNamesItsCure(t *testing.T) {
	t.Parallel()
	sasl, mtls, plain := listenerFlags(t, "sasl"), listenerFlags(t, "mtls"), []string{"-b", os.Getenv("KEYRAIL_TEST_BROKERS")}
	for want, flags := range map[string][][]string{
		"this port needs TLS":         {sasl[:2]},
		"remove the --tls flags":      {plain, {"--tls"}},
		"CA with --tls-ca-file":       {sasl[:2], {"--tls"}},
		"give --tls-cert-file":        {mtls},
		"trusts the CA of --tls-cert": {mtls, identityFlags(t, tlstest.NewCA(t).Issue(t, "app"))},
		"add --sasl-mechanism":        {sasl},
		"this port has no SASL":       {plain, passwordFlags(t, saslSHA512, "app", hushed)},
		"refused the login: check --": {sasl, passwordFlags(t, saslSHA512, "app", hushed)},
		"check the token's expiry":    {sasl, {"--sasl-mechanism", "oauthbearer", "--oauth-token-file", saveAs(t, "file", hushed)}},
	} {
		c := startWith(t, exportOrders, slices.Concat(flags...))
		if c.expectError(t, exitFailure, want); strings.Contains(c.stderr.String(), hushed) {
			t.Error("the error has the secret")
		}
	}
}
