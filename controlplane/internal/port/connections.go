package port

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"

	"github.com/hookwheel/hookwheel/sched"
)

// Connections bounds the open connections of an http.Server. At the limit, each new one replaces the
// one that has waited longest, of the owner who has the most that wait. A connection waits unless
// Protect says otherwise, and belongs to the owner of its last such request, or else to the zero owner.
type Connections struct {
	mu      sync.Mutex
	open    map[net.Conn]*conn
	waiting sched.Shares[*conn]
	refused uint64
}

type conn struct {
	net.Conn
	ticket   sched.Ticket[*conn]
	requests int
}

type connKey struct{}

// NewConnections returns room for that many. Fewer requests than that must be protected at a time.
func NewConnections(limit int) *Connections {
	return &Connections{open: map[net.Conn]*conn{}, waiting: sched.Shares[*conn]{Capacity: limit}}
}

// Attach applies the limit to a server that has not started.
func (cs *Connections) Attach(server *http.Server) {
	server.ConnContext = func(ctx context.Context, accepted net.Conn) context.Context {
		c, evicted := cs.add(accepted)
		if secure, ok := evicted.(*tls.Conn); ok {
			evicted = secure.NetConn() // TLS would wait for a client that does not read.
		}
		if evicted != nil {
			_ = evicted.Close()
		}
		return context.WithValue(ctx, connKey{}, c)
	}
	server.ConnState = func(c net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			cs.mu.Lock()
			defer cs.mu.Unlock()
			cs.forget(c)
		}
	}
}

func (cs *Connections) add(accepted net.Conn) (c *conn, evicted net.Conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.open) >= cs.waiting.Capacity {
		if oldest, found := cs.waiting.Longest(); found {
			evicted = oldest.Conn
			cs.forget(evicted)
			cs.refused++
		}
	}
	c = &conn{Conn: accepted}
	c.ticket.Value, cs.open[accepted] = c, c
	cs.waiting.Join(&c.ticket, sched.Owner{}, 1)
	return c, evicted
}

func (cs *Connections) forget(closed net.Conn) {
	if c := cs.open[closed]; c != nil {
		c.ticket.Leave()
		delete(cs.open, closed)
	}
}

// Protect keeps a request's connection from giving way until done is called.
func (cs *Connections) Protect(r *http.Request, owner sched.Owner) (done func()) {
	c, attached := r.Context().Value(connKey{}).(*conn)
	if !attached {
		return func() {}
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.requests++
	c.ticket.Leave()
	return func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		if c.requests--; c.requests == 0 && cs.open[c.Conn] == c {
			cs.waiting.Join(&c.ticket, owner, 1)
		}
	}
}

// Status describes the connections to an operator.
func (cs *Connections) Status() sched.Status {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return sched.Status{Capacity: cs.waiting.Capacity, Used: len(cs.open), Loudest: cs.waiting.Status().Loudest, Refused: cs.refused}
}
