package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
)

// A connection is what is known of the one that a request uses.
type connection struct {
	connecting atomic.Bool
	// TLS 1.3 refuses a client's certificate only after the handshake.
	unproven atomic.Bool
}

func (c *connection) watch(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { c.connecting.Store(true) },
		GotConn: func(got httptrace.GotConnInfo) {
			secure, ok := got.Conn.(*tls.Conn)
			c.unproven.Store(ok && !got.Reused && secure.ConnectionState().Version >= tls.VersionTLS13)
			c.connecting.Store(false)
		},
	})
}

// neverMade reports whether a request failed with err for want of a connection.
// A server that refuses a certificate sends an alert and hangs up, and net/http
// reports whichever it notices first.
func (c *connection) neverMade(err error) bool {
	if c.connecting.Load() {
		return true
	}
	if netErr, ok := errors.AsType[*net.OpError](err); ok {
		return netErr.Op == "remote error" || netErr.Op == "write" && c.unproven.Load()
	}
	// net/http does not export this HTTP/2 error.
	return strings.HasSuffix(err.Error(), "client conn could not be established")
}
