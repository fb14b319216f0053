//go:build !integration

package main

import (
	"crypto/tls"
	"crypto/x509"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/tlsfiles/tlstest"
)

func startGuarded(t *testing.T) *guarded {
	ca, roots := tlstest.NewCA(t), x509.NewCertPool()
	roots.AddCert(ca.Pair.Leaf)
	d := startDoorway(t, kfake.TLS(ca.Issue(t, "127.0.0.1").Server()), kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", "admin"))
	root := newClient(t, d.Addr().String(), kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(plain.Auth{User: "admin", Pass: "admin"}.AsMechanism()))
	return newGuarded(t, root, append(d.flags(), "--tls-ca-file", saveAs(t, "file", ca.Cert)))
}
