package httpapi

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

// connections shares the data port's connections among owners, and tracks what Shutdown must end.
// fasthttp's own shutdown closes idle connections at once, which loses a request that is on its way.
//
// A connection either has a whole request that the node is working on, or waits: for its client, or for
// a refusal's turn. The first kind takes a grant, and an owner past its share is refused. The second has a
// ticket. More connections may be open than may have a grant, so at the limit some always wait, and one
// of them gives way to each new one. A health check therefore always gets in, and it takes no grant.
type connections struct {
	mu         sync.Mutex
	listeners  []net.Listener
	open       map[*conn]struct{}
	shares     sched.Shares[*conn]
	refused    uint64
	lastAccept time.Time
	// lastCrowded is when a connection last gave way while its refusal waited.
	lastCrowded time.Time
	draining    bool
	// running counts accept loops and connections.
	running sync.WaitGroup
}

// mostOpen is a quarter more than may have a request under way.
func (cs *connections) mostOpen() int { return cs.shares.Capacity + max(cs.shares.Capacity/4, 2) }

// add makes room for a connection at the cost of the owner who has the most that wait. Those with
// no admitted request yet count as one owner.
func (cs *connections) add(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.draining, c.ticket.Value = cs.draining, c
	cs.open[c] = struct{}{}
	cs.lastAccept = time.Now()
	cs.running.Add(1)
	if cs.shares.Used()+cs.shares.Waiting() >= cs.mostOpen() {
		oldest, _ := cs.shares.Longest()
		oldest.ticket.Leave()
		oldest.evict()
		if cs.refused++; oldest.refusing.Load() {
			cs.lastCrowded = cs.lastAccept
		}
	}
	cs.shares.Join(&c.ticket, sched.Owner{}, 1)
}

// beginRequest reports false if the owner has its share of requests under way.
func (cs *connections) beginRequest(c *conn, owner sched.Owner) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if !cs.shares.Admits(owner, 1) {
		cs.refused++
		return false
	}
	c.grant = cs.shares.Take(owner, 1)
	c.ticket.Leave()
	return true
}

// wait ends a connection's request, if it has one, and makes it the last of its owner's to give way.
func (cs *connections) wait(c *conn, owner sched.Owner) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c.ticket.Leave(); !c.evicted.Load() {
		cs.shares.Join(&c.ticket, owner, 1)
	}
	c.grant.Release()
}

func (cs *connections) remove(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.open, c)
	c.ticket.Leave()
	cs.running.Done()
}

// crowdedWithin reports whether waiting refusals have lately taken connections that were needed.
func (cs *connections) crowdedWithin(span time.Duration) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return time.Since(cs.lastCrowded) < span
}

func (cs *connections) status() sched.Status {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	status := cs.shares.Status()
	return sched.Status{Capacity: cs.mostOpen(), Used: status.Used + status.Waiting, Loudest: status.Loudest, Refused: cs.refused}
}

func (cs *connections) addListener(listener net.Listener) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.draining {
		return false
	}
	cs.listeners = append(cs.listeners, listener)
	cs.running.Add(1)
	return true
}

func (cs *connections) sinceAccept() time.Duration {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return time.Since(cs.lastAccept)
}

func (cs *connections) drain() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.draining = true
	for c := range cs.open {
		c.drain()
	}
}

func (cs *connections) closeListeners() error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	var errs []error
	for _, listener := range cs.listeners {
		if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
			errs = append(errs, err)
		}
	}
	cs.listeners = nil
	return errors.Join(errs...)
}

func (cs *connections) cut() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c := range cs.open {
		_ = c.Conn.Close()
	}
}
