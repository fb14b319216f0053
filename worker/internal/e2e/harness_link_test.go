package e2e

import (
	"context"
	"net"
	"sync"
	"syscall"
)

// A link is one worker's network.
type link struct {
	dial dialFunc

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

// Dial connects, unless the link is cut.
func (l *link) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := l.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		conn.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	l.conns = append(l.conns, conn)
	return conn, nil
}

// Cut closes the worker's connections and refuses new ones until Mend.
func (l *link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.cut, l.conns = true, nil
}

// Mend lets the worker connect again.
func (l *link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = false
}
