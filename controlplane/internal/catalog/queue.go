package catalog

import (
	"fmt"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

// sharedBatchTime is how long the calls of several owners run before they are committed.
const sharedBatchTime = 20 * time.Millisecond

// queue keeps the calls that arrive while a commit is under way. They run one
// after another in the next transaction, and so share its log entry. Projects get
// equal time, and then a project's keys.
type queue struct {
	mu       sync.Mutex
	calls    sched.Shares[*call]
	refused  uint64
	draining bool
}

// QueueStatus describes the changes that wait on this node to an operator.
func (c *Catalog) QueueStatus() sched.Status {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	status := c.queue.calls.Status()
	status.Capacity, status.Refused = maxQueued, c.queue.refused
	return status
}

func (c *Catalog) enqueue(call *call) error {
	q := &c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.calls.Capacity = maxQueued; !q.calls.Admits(call.owner, 1) {
		q.refused++
		return fmt.Errorf("%w: %d changes are waiting; nothing was changed", ErrUnavailable, q.calls.Waiting())
	}
	call.ticket.Value, call.grant = call, q.calls.Take(call.owner, 1)
	q.calls.Join(&call.ticket, call.owner, 1)
	if !q.draining {
		q.draining = true
		go c.drain()
	}
	return nil
}

// batch is the calls of one transaction. It grows while they run for the first time.
type batch struct {
	queue *queue
	calls []*call
	// room is how many more calls it may take.
	room  int
	spent time.Duration
	// shared says that it has the calls of several owners, or that another owner's is next.
	shared bool
}

// newBatch returns a batch with one call, or nil if none waits.
func (q *queue) newBatch() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	first, found := q.calls.Pop()
	if q.draining = found; !found {
		return nil
	}
	return &batch{queue: q, calls: []*call{first}, room: min(q.calls.Waiting(), maxBatch-1)}
}

// ran charges a call for the time that it took, and lets the next in turn join while there is room.
func (b *batch) ran(call *call, took time.Duration) {
	q := b.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	call.grant.Charge(int(took))
	b.spent += took
	next, found := q.calls.First()
	if !found || b.room == 0 {
		b.room = 0
		return
	}
	if b.shared = b.shared || next.owner != call.owner; b.shared && b.spent >= sharedBatchTime {
		b.room = 0
		return
	}
	q.calls.Pop()
	b.calls, b.room = append(b.calls, next), b.room-1
}

// release ends the calls' use of their owners' shares.
func (b *batch) release() {
	b.queue.mu.Lock()
	defer b.queue.mu.Unlock()
	for _, call := range b.calls {
		call.grant.Release()
	}
}
