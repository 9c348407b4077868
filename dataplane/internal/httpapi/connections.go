package httpapi

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

// connections shares the data port's connections among owners, and tracks what Shutdown must end.
// fasthttp's own shutdown closes idle connections at once, which loses a request that is on its way.
//
// A connection either has a whole request that the node is working on, or waits: for its client, or for
// its owner's turn. The first kind has a permit, and the second a ticket. More connections may be open than
// may have a permit, so at the limit some always wait, and one of them gives way to each new one. A health
// check therefore always gets in, and it needs no permit.
type connections struct {
	mu        sync.Mutex
	listeners []net.Listener
	open      map[*conn]struct{}
	requests  *fair.Semaphore
	waiting   sched.Shares[*conn]
	// counted is the connections that are open and not evicted.
	counted, mostOpen int
	refused           uint64
	lastAccept        time.Time
	// lastCrowded is when a connection last gave way while its request waited for a turn.
	lastCrowded time.Time
	draining    bool
	// running counts accept loops and connections.
	running sync.WaitGroup
}

// longestRequestWait is how long a request waits for its owner's share of those under way.
const longestRequestWait = time.Second

func (cs *connections) setLimit(mostRequests int) {
	cs.open, cs.requests = map[*conn]struct{}{}, fair.NewSemaphore(mostRequests)
	cs.mostOpen = mostRequests + max(mostRequests/4, 2)
}

// add makes room for a connection at the cost of the owner who has the most that wait. Those with
// no admitted request yet count as one owner.
func (cs *connections) add(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.draining, c.ticket.Value = cs.draining, c
	cs.open[c] = struct{}{}
	cs.lastAccept = time.Now()
	cs.running.Add(1)
	if cs.counted++; cs.counted > cs.mostOpen {
		oldest, _ := cs.waiting.Longest()
		oldest.ticket.Leave()
		oldest.evict()
		cs.counted--
		if cs.refused++; oldest.awaitsTurn.Load() {
			cs.lastCrowded = cs.lastAccept
		}
	}
	cs.waiting.Join(&c.ticket, sched.Owner{}, 1)
}

// beginRequest reports false if the owner has its share of requests under way. It waits for a moment first,
// since that costs far less than a refusal and a second try.
func (cs *connections) beginRequest(ctx context.Context, c *conn, owner sched.Owner) bool {
	var taken bool
	if c.permit, taken = cs.requests.TryAcquire(owner, 1); !taken {
		if cs.isCrowded() {
			cs.requests.CountRefusal()
			return false
		}
		cs.wait(c, owner)
		if c.permit, taken = c.awaitTurn(ctx, cs.requests, owner, longestRequestWait); !taken {
			return false
		}
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.ticket.Leave()
	return true
}

// wait ends a connection's request, if it has one, and makes it the last of its owner's to give way.
func (cs *connections) wait(c *conn, owner sched.Owner) {
	defer c.permit.Release()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c.ticket.Leave(); !c.evicted.Load() {
		cs.waiting.Join(&c.ticket, owner, 1)
	}
}

func (cs *connections) remove(c *conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.open, c)
	if c.ticket.Leave(); !c.evicted.Load() {
		cs.counted--
	}
	cs.running.Done()
}

// isCrowded reports whether requests that waited for a turn have lately kept connections that were needed.
// Making more of them wait would only have their senders open others.
func (cs *connections) isCrowded() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return time.Since(cs.lastCrowded) < longestRequestWait
}

func (cs *connections) status() sched.Status {
	status := cs.requests.Status()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if waiting := cs.waiting.Status(); waiting.Waiting > status.Used {
		status.Loudest = waiting.Loudest
	}
	status.Capacity, status.Used, status.Refused = cs.mostOpen, cs.counted, status.Refused+cs.refused
	return status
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
