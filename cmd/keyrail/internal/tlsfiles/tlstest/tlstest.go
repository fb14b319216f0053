// Package tlstest issues certificates for tests.
package tlstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// An Identity is a certificate and its key.
type Identity struct {
	Cert, Key string // in PEM
	Pair      tls.Certificate
}

// NewCA returns an identity that signed itself.
func NewCA(t testing.TB) Identity {
	return sign(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue signs an identity for name: a user, a host or an IP address.
func (id Identity) Issue(t testing.TB, name string) Identity {
	return id.IssueUntil(t, name, time.Now().Add(time.Hour))
}

// IssueUntil is [Identity.Issue] with a chosen end.
func (id Identity) IssueUntil(t testing.TB, name string, end time.Time) Identity {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: end, DNSNames: []string{name}}
	if ip := net.ParseIP(name); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	return sign(t, &id.Pair, template)
}

// Server returns the settings of a server with this identity. It demands a
// client certificate from one of clientCAs, if there are any.
func (id Identity) Server(clientCAs ...Identity) *tls.Config {
	cfg := &tls.Config{Certificates: []tls.Certificate{id.Pair}, ClientCAs: x509.NewCertPool()}
	for _, ca := range clientCAs {
		cfg.ClientAuth = tls.RequireAndVerifyClientCert
		cfg.ClientCAs.AddCert(ca.Pair.Leaf)
	}
	return cfg
}

func sign(t testing.TB, ca *tls.Certificate, template *x509.Certificate) Identity {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = template.NotAfter.Add(-2 * time.Hour)
	certDER, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(err)
	id := Identity{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	id.Pair, err = tls.X509KeyPair([]byte(id.Cert), []byte(id.Key))
	must(err)
	return id
}
