package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/bearer"
)

// A tlsDialError came before the end of the TLS handshake.
type tlsDialError struct{ error }

func (e tlsDialError) Unwrap() error { return e.error }

// unreachable puts the cause and the cure before the error of a first request to addr.
func (c *connection) unreachable(addr string, err error) error {
	if refusal, ok := errors.AsType[*bearer.Error](err); ok {
		return fmt.Errorf("cannot log in to Kafka; check the --oauth flags: %w", refusal)
	}
	return fmt.Errorf("cannot reach Kafka at %s: %s (%w)", addr, c.cure(err), err)
}

func (c *connection) cure(err error) string {
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(x509.HostnameError)):
		return "the broker's certificate is for another name: use that name in --brokers, or give it with --tls-server-name"
	case errors.As(err, new(x509.CertificateInvalidError)):
		return "the broker's certificate is not valid: have it renewed, and check this machine's clock"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "the broker's certificate is not from a trusted CA: give the brokers' CA with --tls-ca-file"
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return "the broker refused the login: " + c.login.cure()
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Sprintf("this port does not offer %s: change --sasl-mechanism, or the port", c.login.mechanism)
	case errors.Is(err, kerr.IllegalSaslState):
		return "this port has no SASL: remove --sasl-mechanism, or change the port"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return "it did not answer in time: check the address, any firewall, and whether this port has TLS"
	case op != nil && op.Op == "dial":
		return "check the address, and that the broker is up"
	case op != nil && op.Op == "remote error": // a TLS alert
		return "the broker refused the TLS handshake: " + c.certificateCure()
	case errors.As(err, new(tls.RecordHeaderError)):
		return "this port has no TLS: remove the --tls flags, or change the port"
	case !c.encrypted() && strings.Contains(err.Error(), "tls alert"): // franz-go has no type for it
		return "this port needs TLS: add --tls"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return "the broker hung up: " + c.hangUpCure(err)
	}
	return "check the address, and the --tls and --sasl flags"
}

// hangUpCure lists what may be wrong, since a broker hangs up without a word for several reasons.
func (c *connection) hangUpCure(err error) string {
	login := c.login.cure()
	if c.login.mechanism == noSASL {
		login = "add --sasl-mechanism if this port needs a login"
	}
	switch {
	case errors.As(err, new(tlsDialError)):
		return "remove the --tls flags if this port has no TLS"
	case c.encrypted():
		return login + "; or " + c.certificateCure()
	}
	return "add --tls if this port needs it; or " + login
}

func (c *connection) certificateCure() string {
	if c.tlsFiles.Cert == "" {
		return "give --tls-cert-file and --tls-key-file if it needs a client certificate"
	}
	return "check that it trusts the CA of --tls-cert-file"
}

func (l *login) cure() string {
	if l.mechanism == saslBearer {
		return "check the token's expiry, audience and scope, and any --oauth-extension"
	}
	return fmt.Sprintf("check --sasl-user, its password (spaces count), and that the user is set up for %s", l.mechanism)
}
