package sched

import "time"

// Once a pool of suspect queues has pacedFrom slots, its starts are suspectGap apart. Calls that start
// together time out together, and a thousand new connections at once delay everyone.
const (
	pacedFrom  = 256
	suspectGap = 2 * time.Millisecond
)

// Class says what is known of a queue's next attempt. Anyone can make thousands of endpoints, so
// only one that is in steady use gets a share of its own, and the others share one for each class.
type Class uint8

const (
	// Responsive has just finished an attempt without timing out.
	Responsive Class = iota
	// Idle has answered before, and has nothing under way.
	Idle
	// Wide would be one of those two, but has only deliveries of events that go to very many endpoints.
	Wide
	// Forwarded is not a queue's class. It is for the work that other nodes pass on, which has waited there already.
	Forwarded
	// Untried has never answered, and asks for a single slot to find out.
	Untried
	// Unproven has yet to answer too, or has not done so for a while, and asks for more than that.
	Unproven
	// TimedOut did so in its last attempt.
	TimedOut
)

// Suspect reports whether an attempt is likely to keep its slots for long.
func (c Class) Suspect() bool { return c >= Untried }

// The pools of a Budget.
const (
	trustedPool = iota
	untriedPool
	suspectPool
	pools
)

// Budget shares a node's in-flight slots among queues of type T. Untried queues together get an eighth
// of the slots, and other suspects three eighths, and neither more than half of what the rest leave. So
// recipients that hang cannot fill the node. It is not safe for concurrent use.
type Budget[T any] struct {
	// Slots is how many there are.
	Slots int

	pools     [pools]Shares[T]
	lastStart [pools]time.Time
	lastPool  int
}

// Used returns how many slots are granted.
func (b *Budget[T]) Used() int {
	return b.pools[trustedPool].Used() + b.pools[untriedPool].Used() + b.pools[suspectPool].Used()
}

// Waiting returns how many queues wait.
func (b *Budget[T]) Waiting() int {
	return b.pools[trustedPool].Waiting() + b.pools[untriedPool].Waiting() + b.pools[suspectPool].Waiting()
}

// Join has a queue wait for the slots of its next attempt.
func (b *Budget[T]) Join(ticket *Ticket[T], owner Owner, slots int) {
	pool := trustedPool
	if owner.Class == Untried {
		pool = untriedPool
	} else if owner.Class.Suspect() {
		pool = suspectPool
	}
	b.pools[pool].Join(ticket, owner, slots)
}

// Next removes the next waiting queue that there is room for, and grants its slots. The pools take turns.
func (b *Budget[T]) Next(now time.Time) (queue T, grant Grant[T], found bool) {
	for range pools {
		b.lastPool = (b.lastPool + 1) % pools
		shares := &b.pools[b.lastPool]
		if shares.Waiting() == 0 || b.paced(b.lastPool, now) {
			continue
		}
		shares.Capacity = b.capacity(b.lastPool)
		if queue, grant, found = shares.Next(); found {
			b.lastStart[b.lastPool] = now
			break
		}
	}
	return queue, grant, found
}

func (b *Budget[T]) capacity(pool int) int {
	switch left := b.Slots - b.Used() + b.pools[pool].Used(); pool {
	case untriedPool:
		return max(min(b.Slots/8, left/2), 1)
	case suspectPool:
		return max(min(b.Slots*3/8, left/2), 1)
	default:
		return left
	}
}

// NextPaced returns when a suspect queue that waits for the pace may start, if there is one.
func (b *Budget[T]) NextPaced(now time.Time) (at time.Time, found bool) {
	for pool := range pools {
		if b.pools[pool].Waiting() == 0 || !b.paced(pool, now) {
			continue
		}
		if next := b.lastStart[pool].Add(suspectGap); !found || next.Before(at) {
			at, found = next, true
		}
	}
	return at, found
}

func (b *Budget[T]) paced(pool int, now time.Time) bool {
	return pool != trustedPool && b.pools[pool].Used() >= pacedFrom && now.Sub(b.lastStart[pool]).Abs() < suspectGap
}

// Status describes the slots to an operator.
func (b *Budget[T]) Status() (status Status) {
	for pool := range pools {
		status.Add(b.pools[pool].Status())
	}
	status.Capacity = b.Slots
	return status
}
