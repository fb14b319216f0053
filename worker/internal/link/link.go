// Package link gives a worker under test a network that can be cut.
package link

import (
	"context"
	"net"
	"sync"
	"syscall"
)

// A Link is one worker's network.
type Link struct {
	dial func(ctx context.Context, network, address string) (net.Conn, error)

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

// New returns a link that connects with dial.
func New(dial func(ctx context.Context, network, address string) (net.Conn, error)) *Link {
	return &Link{dial: dial}
}

// Dial connects, unless the link is cut.
func (l *Link) Dial(ctx context.Context, network, address string) (net.Conn, error) {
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
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.cut, l.conns = true, nil
}

// Mend lets the worker connect again.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = false
}
