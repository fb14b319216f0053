package tlsfiles

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/tlsfiles/tlstest"
)

func save(t *testing.T, dir, ca, cert, key string) Files {
	t.Helper()
	f := Files{CA: filepath.Join(dir, "ca"), Cert: filepath.Join(dir, "cert"), Key: filepath.Join(dir, "key")}
	for path, text := range map[string]string{f.CA: ca, f.Cert: cert, f.Key: key} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func open(t *testing.T, f Files) *Source {
	t.Helper()
	s, err := f.Open(nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// shake returns the name by which the server knows the client.
func shake(t *testing.T, client, server *tls.Config) (string, error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dialed := make(chan error, 1)
	go func() {
		conn, err := tls.Dial("tcp", listener.Addr().String(), client)
		if err == nil {
			conn.Close()
		}
		dialed <- err
	}()
	raw, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer raw.Close()
	conn := tls.Server(raw, server)
	refusal := conn.Handshake()
	if err := cmp.Or(<-dialed, refusal); err != nil {
		return "", err
	}
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName, nil
}

func TestOneConfigFollowsARotation(t *testing.T) {
	dir, oldCA, newCA := t.TempDir(), tlstest.NewCA(t), tlstest.NewCA(t)
	first, second := oldCA.Issue(t, "first"), newCA.Issue(t, "second")
	oldServer, newServer := oldCA.Issue(t, "kafka").Server(oldCA), newCA.Issue(t, "kafka").Server(newCA)
	client := open(t, save(t, dir, oldCA.Cert, first.Cert, first.Key)).Config("kafka")

	for _, step := range []struct {
		name, ca, cert, key string
		server              *tls.Config
		want                string
	}{
		{"before", oldCA.Cert, first.Cert, first.Key, oldServer, "first"},
		{"emptied", "", "", "", oldServer, "first"},
		{"cut short", newCA.Cert + oldCA.Cert[:99], second.Cert + newCA.Cert[:99], second.Key, oldServer, "first"},
		{"half of a pair", oldCA.Cert, second.Cert, first.Key, oldServer, "first"},
		{"after", newCA.Cert, second.Cert, second.Key, newServer, "second"},
		{"the old CA is out", newCA.Cert, second.Cert, second.Key, oldCA.Issue(t, "kafka").Server(newCA), ""},
	} {
		save(t, dir, step.ca, step.cert, step.key)
		if got, err := shake(t, client, step.server); got != step.want {
			t.Errorf("%s: connected as %q, want %q: %v", step.name, got, step.want, err)
		}
	}
}

func TestServerMustBeTheHost(t *testing.T) {
	ca := tlstest.NewCA(t)
	me := ca.Issue(t, "me")
	source := open(t, save(t, t.TempDir(), ca.Cert, me.Cert, me.Key))
	for _, host := range []string{"kafka", "127.0.0.1"} {
		if _, err := shake(t, source.Config(host), ca.Issue(t, host).Server(ca)); err != nil {
			t.Errorf("%s: %v", host, err)
		}
		if _, err := shake(t, source.Config(host), ca.Issue(t, "other").Server(ca)); !errors.As(err, new(x509.HostnameError)) {
			t.Errorf("%s took another's certificate: %v", host, err)
		}
	}
	if _, err := shake(t, source.Config(""), ca.Issue(t, "other").Server(ca)); err == nil {
		t.Error("no host matched any certificate")
	}
	if _, err := shake(t, open(t, Files{}).Config("kafka"), ca.Issue(t, "kafka").Server(ca)); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("the system's roots took a private CA: %v", err)
	}
}

func TestFilesFromWindows(t *testing.T) {
	ca := tlstest.NewCA(t)
	me := ca.Issue(t, "me")
	saved := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	source := open(t, save(t, t.TempDir(), saved(ca.Cert), saved(me.Cert), saved(me.Key)))
	if _, err := shake(t, source.Config("kafka"), ca.Issue(t, "kafka").Server(ca)); err != nil {
		t.Error(err)
	}
}

func TestBadFilesNameTheirCure(t *testing.T) {
	ca := tlstest.NewCA(t)
	me, expired := ca.Issue(t, "me"), ca.IssueUntil(t, "me", time.Now().Add(-time.Minute))
	for want, f := range map[string]Files{
		"give the other too": {Cert: "cert"},
		"no such file":       {CA: filepath.Join(t.TempDir(), "none")},
		"not PEM":            save(t, t.TempDir(), string(ca.Pair.Leaf.Raw), me.Cert, me.Key),
		"no certificate":     save(t, t.TempDir(), me.Key, me.Cert, me.Key),
		"cut short":          save(t, t.TempDir(), ca.Cert, me.Cert, me.Key[:99]),
		"its own key":        save(t, t.TempDir(), ca.Cert, me.Cert, ca.Key),
		"decrypt it":         save(t, t.TempDir(), ca.Cert, me.Cert, strings.ReplaceAll(me.Key, "PRIVATE", "ENCRYPTED PRIVATE")),
		"renew it":           save(t, t.TempDir(), ca.Cert, expired.Cert, expired.Key),
	} {
		if _, err := f.Open(nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
