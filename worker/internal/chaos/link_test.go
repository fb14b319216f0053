//go:build integration && unix

package chaos

import (
	"context"
	"net"
	"sync"
	"syscall"
)

type linkState string

const (
	linkUp linkState = "up"
	// linkCut closes every connection and refuses new ones.
	linkCut linkState = "cut"
	// linkStalled holds all bytes back and delivers them once the link is up, even
	// if their sender has given up by then.
	linkStalled linkState = "stalled"
)

// A link is the network of a worker process.
type link struct {
	mu      sync.Mutex
	changed *sync.Cond
	state   linkState
	conns   map[net.Conn]struct{}
}

func newLink() *link {
	l := &link{state: linkUp, conns: make(map[net.Conn]struct{})}
	l.changed = sync.NewCond(&l.mu)
	return l
}

func (l *link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	l.changed.Broadcast()
	if state == linkCut {
		for conn := range l.conns {
			conn.Close()
		}
	}
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	broker, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == linkCut {
		broker.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	l.conns[broker] = struct{}{}
	client, relay := net.Pipe()
	go l.carry(relay, broker)
	go l.carry(broker, relay)
	return client, nil
}

// carry copies bytes one way, and closes their destination when they end.
func (l *link) carry(from, to net.Conn) {
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		l.mu.Lock()
		for l.state == linkStalled {
			l.changed.Wait()
		}
		l.mu.Unlock()
		if err == nil {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			break
		}
	}
	to.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, to)
}
