// Package tlsfiles makes a client's TLS settings from PEM files, which it reads
// again at each handshake.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/reread"
)

// Files are the paths of PEM files.
type Files struct {
	// CA has the certificates to trust. Empty means the system's.
	CA string
	// Cert and Key are the client's own, for mutual TLS: both or neither. They
	// may be one file.
	Cert, Key string
}

// A Source follows [Files]. While they are missing, half-written or do not match
// each other, it keeps to what they last held. It is safe for concurrent use.
type Source struct {
	roots *reread.Value[*x509.CertPool]
	pair  *reread.Value[*tls.Certificate]
}

// Open checks the files. log, which may be nil, hears of their changes.
func (f Files) Open(log *slog.Logger) (_ *Source, err error) {
	if (f.Cert == "") != (f.Key == "") {
		return nil, errors.New("mutual TLS needs both a certificate file and a key file: give the other too")
	}
	s := new(Source)
	if f.CA != "" {
		if s.roots, err = reread.Open(log, parseRoots, f.CA); err != nil {
			return nil, err
		}
	}
	if f.Cert != "" {
		if s.pair, err = reread.Open(log, parsePair, f.Cert, f.Key); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Config returns settings that accept only a server whose certificate is for
// host, a name or an IP address. They follow the files for as long as they are used.
func (s *Source) Config(host string) *tls.Config {
	cfg := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if s.pair != nil {
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return s.pair.Get(), nil }
	}
	if s.roots != nil {
		// RootCAs cannot change, so the same check is made here instead.
		cfg.InsecureSkipVerify = true
		cfg.VerifyConnection = func(state tls.ConnectionState) error { return s.verify(host, state.PeerCertificates) }
	}
	return cfg
}

func (s *Source) verify(host string, chain []*x509.Certificate) error {
	if host == "" { // which x509 takes to match any certificate
		return errors.New("no host to check the server's certificate against: put one in the address")
	}
	options := x509.VerifyOptions{DNSName: host, Roots: s.roots.Get(), Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func parseRoots(texts []string) (*x509.CertPool, error) {
	if err := checkWhole(texts[0]); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(texts[0])) {
		return nil, errors.New("no certificate in it: give the certificate of the server's CA")
	}
	return roots, nil
}

func parsePair(texts []string) (*tls.Certificate, error) {
	for _, text := range texts {
		if err := checkWhole(text); err != nil {
			return nil, err
		}
	}
	if strings.Contains(texts[1], "ENCRYPTED PRIVATE KEY") || strings.Contains(texts[1], "Proc-Type: 4,ENCRYPTED") {
		return nil, errors.New("the key is encrypted: decrypt it with 'openssl pkey'")
	}
	pair, err := tls.X509KeyPair([]byte(texts[0]), []byte(texts[1]))
	if err != nil {
		return nil, fmt.Errorf("give a certificate and its own key: %w", err)
	}
	if end := pair.Leaf.NotAfter; time.Now().After(end) {
		return nil, fmt.Errorf("the certificate expired at %s: renew it", end.Format(time.RFC3339))
	}
	return &pair, nil
}

// checkWhole refuses a file that ends within a block, of which Go would take the
// blocks before: part of a chain, or some of the roots.
func checkWhole(text string) error {
	blocks := 0
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		blocks++
	}
	switch begun := strings.Count(text, "-----BEGIN"); {
	case begun == 0:
		return errors.New("not PEM, which has a -----BEGIN line: convert DER, PKCS #12 or JKS with openssl or keytool")
	case blocks < begun:
		return errors.New("a PEM block is cut short or damaged: copy the file again, with its line breaks and no indent")
	}
	return nil
}
