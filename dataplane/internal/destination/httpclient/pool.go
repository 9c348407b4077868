package httpclient

import (
	"context"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/target"
	"github.com/hookwheel/hookwheel/sched"
)

// host exists while any connection with its key is open.
type host struct {
	key  target.RouteKey
	open int
	idle connList
}

// watch holds the connections in use under one context, to close them when it ends. Contexts are
// long-lived, so this spares each attempt a registration of its own.
type watch struct {
	stop  func() bool
	inUse connList
}

// pool knows every open connection: each is either idle, in its host's list, or in use, in a
// watch's. One timer serves all hosts, and is armed only while there is something to tidy.
// Connections are closed outside the lock.
type pool struct {
	maxIdle     int
	idleTimeout time.Duration

	mu        sync.Mutex
	hosts     map[target.RouteKey]*host
	watches   map[<-chan struct{}]*watch
	idle      connList
	byProject sched.Shares[*conn] // Each idle connection has a ticket.
	sweeper   *time.Timer         // Nil unless armed.
	closed    bool
}

func newPool(maxIdle int, idleTimeout time.Duration) *pool {
	return &pool{
		maxIdle:     maxIdle,
		idleTimeout: idleTimeout,
		hosts:       map[target.RouteKey]*host{},
		watches:     map[<-chan struct{}]*watch{},
		idle:        connList{link: ageLink},
	}
}

// take returns the key's most recently used idle connection, which lets the surplus age, or nil.
func (p *pool) take(ctx context.Context, key target.RouteKey, now time.Time) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.hosts[key]
	if h == nil || h.idle.newest == nil || now.Sub(h.idle.newest.idleSince) >= p.idleTimeout {
		return nil
	}
	c := h.idle.newest
	p.endIdle(c)
	p.lend(ctx, c)
	return c
}

// adopt takes a new connection in, as in use, unless the pool is closed.
func (p *pool) adopt(ctx context.Context, key target.RouteKey, c *conn, project [16]byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	if c.host = p.hosts[key]; c.host == nil {
		c.host = &host{key: key, idle: connList{link: ownerLink}}
		p.hosts[key] = c.host
	}
	c.host.open++
	c.ticket.Value, c.account = c, p.byProject.Take(sched.Owner{Project: project}, 0)
	p.lend(ctx, c)
	p.armSweeper()
	return true
}

// release ends the use of a connection. At the cap, the longest idle of the project that has the most makes room.
func (p *pool) release(c *conn, reusable bool, project [16]byte) {
	var unwanted *conn
	p.mu.Lock()
	aborted := c.watch == nil
	if !aborted {
		c.watch.inUse.remove(c)
		c.watch = nil
	}
	if aborted || !reusable {
		unwanted = p.forget(c)
	} else {
		c.idleSince = time.Now()
		c.host.idle.push(c)
		p.idle.push(c)
		p.byProject.Join(&c.ticket, sched.Owner{Project: project}, 1)
		if p.idle.length > p.maxIdle {
			surplus, _ := p.byProject.Longest()
			unwanted = p.evict(surplus)
		}
	}
	p.mu.Unlock()
	if unwanted != nil {
		unwanted.close()
	}
}

func (p *pool) close() {
	var unwanted []*conn
	p.mu.Lock()
	p.closed = true
	for done := range p.watches {
		unwanted = p.endWatch(unwanted, done)
	}
	for p.idle.oldest != nil {
		unwanted = append(unwanted, p.evict(p.idle.oldest))
	}
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	p.mu.Unlock()
	closeAll(unwanted)
}

func (p *pool) abort(done <-chan struct{}) {
	p.mu.Lock()
	unwanted := p.endWatch(nil, done)
	p.mu.Unlock()
	closeAll(unwanted)
}

func (p *pool) sweep() {
	var unwanted []*conn
	p.mu.Lock()
	for now := time.Now(); p.idle.oldest != nil && now.Sub(p.idle.oldest.idleSince) >= p.idleTimeout; {
		unwanted = append(unwanted, p.evict(p.idle.oldest))
	}
	for done, w := range p.watches {
		if w.inUse.length == 0 {
			p.endWatch(nil, done)
		}
	}
	p.sweeper = nil
	p.armSweeper()
	p.mu.Unlock()
	closeAll(unwanted)
}

func closeAll(conns []*conn) {
	for _, c := range conns {
		c.close()
	}
}

// The methods below need the lock.

func (p *pool) armSweeper() {
	if p.sweeper == nil && !p.closed && len(p.hosts) > 0 {
		p.sweeper = time.AfterFunc(p.idleTimeout/4, p.sweep)
	}
}

// lend puts c under the context's watch. If the context has ended, the new watch fires at once.
func (p *pool) lend(ctx context.Context, c *conn) {
	done := ctx.Done()
	if c.watch = p.watches[done]; c.watch == nil {
		c.watch = &watch{inUse: connList{link: ownerLink}, stop: context.AfterFunc(ctx, func() { p.abort(done) })}
		p.watches[done] = c.watch
	}
	c.watch.inUse.push(c)
}

// endWatch adds the watch's connections to unwanted. Their calls still release them.
func (p *pool) endWatch(unwanted []*conn, done <-chan struct{}) []*conn {
	w := p.watches[done]
	if w == nil {
		return unwanted
	}
	delete(p.watches, done)
	w.stop()
	for c := w.inUse.newest; c != nil; c = w.inUse.newest {
		w.inUse.remove(c)
		c.watch = nil
		unwanted = append(unwanted, c)
	}
	return unwanted
}

func (p *pool) endIdle(c *conn) {
	p.idle.remove(c)
	c.host.idle.remove(c)
	c.ticket.Leave()
}

func (p *pool) evict(c *conn) *conn {
	p.endIdle(c)
	return p.forget(c)
}

func (p *pool) forget(c *conn) *conn {
	c.account.Release()
	if c.host.open--; c.host.open == 0 {
		delete(p.hosts, c.host.key)
	}
	return c
}
