package raftlogtest

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// link is a node's connection to the network. While it is cut, traffic stands still without any
// error, as it does towards a paused process or across a broken network.
type link struct {
	mu     sync.Mutex
	healed chan struct{} // nil unless cut
}

func (l *link) isCut() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.healed != nil
}

func (l *link) wait(abort <-chan struct{}) {
	l.mu.Lock()
	healed := l.healed
	l.mu.Unlock()
	if healed != nil {
		select {
		case <-healed:
		case <-abort:
		}
	}
}

// Isolate silently blocks all traffic to and from a node, until Heal.
func (c *Cluster) Isolate(i int) {
	l := &c.nodes[i].link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.healed == nil {
		l.healed = make(chan struct{})
	}
}

// Heal undoes Isolate.
func (c *Cluster) Heal(i int) {
	l := &c.nodes[i].link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.healed != nil {
		close(l.healed)
		l.healed = nil
	}
}

// Writes counts the writes of the nodes to the connections that they dialed. A small request is one.
func (c *Cluster) Writes() int { return int(c.writes.Load()) }

// dial connects only to nodes that are up: the port of one that is down may be
// somebody else's by now.
func (c *Cluster) dial(ctx context.Context, from *node, address string) (net.Conn, error) {
	to := c.listeningAt(address)
	if to != nil {
		from.link.wait(ctx.Done())
		to.link.wait(ctx.Done())
	}
	if to == nil || c.listeningAt(address) != to {
		return nil, fmt.Errorf("no node listens at %s", address)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	open, hangUp := context.WithCancel(context.Background())
	return &linkedConn{Conn: conn, writes: &c.writes, links: [2]*link{&from.link, &to.link}, closed: open.Done(), hangUp: hangUp, over: c.t.Context().Done()}, nil
}

func (c *Cluster) listeningAt(address string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.nodes {
		if n.running && n.address == address {
			return n
		}
	}
	return nil
}

// linkedConn is the dialling end of a connection, through both nodes' links.
type linkedConn struct {
	net.Conn
	links  [2]*link
	writes *atomic.Int64
	closed <-chan struct{}
	hangUp func()
	over   <-chan struct{} // the test has ended
}

func (c *linkedConn) pass() error {
	for _, l := range c.links {
		l.wait(c.closed)
	}
	select {
	case <-c.closed:
		return net.ErrClosed
	default:
		return nil
	}
}

func (c *linkedConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if err := c.pass(); err != nil {
		return 0, err
	}
	return n, err
}

func (c *linkedConn) Write(data []byte) (int, error) {
	if err := c.pass(); err != nil {
		return 0, err
	}
	c.writes.Add(1)
	return c.Conn.Write(data)
}

// Close lets the other end know only once the links are whole.
func (c *linkedConn) Close() error {
	c.hangUp()
	_ = c.SetDeadline(time.Unix(1, 0))
	go func() {
		for _, l := range c.links {
			l.wait(c.over)
		}
		_ = c.Conn.Close()
	}()
	return nil
}
