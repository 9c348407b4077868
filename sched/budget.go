package sched

import "time"

// Once suspect queues have pacedFrom slots, their starts are suspectGap apart. Calls that start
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
	// Unproven has never been tried, or has long been waiting for an answer.
	Unproven
	// TimedOut did so in its last attempt.
	TimedOut
)

// Suspect reports whether an attempt is likely to keep its slots for long.
func (c Class) Suspect() bool { return c >= Unproven }

// Budget shares a node's in-flight slots among queues of type T. Suspect queues together get three
// eighths of the slots, and at most half of what the others leave, so recipients that hang cannot
// fill the node. It is not safe for concurrent use.
type Budget[T any] struct {
	// Slots is how many there are.
	Slots int

	trusted, suspect Shares[T]
	lastSuspect      time.Time
	suspectWentLast  bool
}

// Used returns how many slots are granted.
func (b *Budget[T]) Used() int { return b.trusted.Used() + b.suspect.Used() }

// Waiting returns how many queues wait.
func (b *Budget[T]) Waiting() int { return b.trusted.Waiting() + b.suspect.Waiting() }

// sharesOf returns where a class is charged, with the capacity that the other classes leave it.
func (b *Budget[T]) sharesOf(class Class) *Shares[T] {
	if class.Suspect() {
		b.suspect.Capacity = max(min(b.Slots*3/8, (b.Slots-b.trusted.Used())/2), 1)
		return &b.suspect
	}
	b.trusted.Capacity = b.Slots - b.suspect.Used()
	return &b.trusted
}

// Join has a queue wait for the slots of its next attempt.
func (b *Budget[T]) Join(ticket *Ticket[T], owner Owner, slots int) {
	b.sharesOf(owner.Class).Join(ticket, owner, slots)
}

// Admits reports whether there is room for an owner's attempt.
func (b *Budget[T]) Admits(owner Owner, slots int) bool {
	return b.sharesOf(owner.Class).Admits(owner, slots)
}

// Next removes the next waiting queue that there is room for, and grants its slots. The suspect
// queues and the others take turns.
func (b *Budget[T]) Next(now time.Time) (queue T, grant Grant[T], found bool) {
	for range 2 {
		if b.suspectWentLast = !b.suspectWentLast; !b.suspectWentLast {
			queue, grant, found = b.sharesOf(Responsive).Next()
		} else if b.suspect.Waiting() > 0 && !b.paced(now) {
			if queue, grant, found = b.sharesOf(Unproven).Next(); found {
				b.lastSuspect = now
			}
		}
		if found {
			break
		}
	}
	return queue, grant, found
}

// NextPaced returns when a suspect queue that waits for the pace may start, if there is one.
func (b *Budget[T]) NextPaced(now time.Time) (at time.Time, found bool) {
	return b.lastSuspect.Add(suspectGap), b.suspect.Waiting() > 0 && b.paced(now)
}

func (b *Budget[T]) paced(now time.Time) bool {
	return b.suspect.Used() >= pacedFrom && now.Sub(b.lastSuspect).Abs() < suspectGap
}

// Status describes the slots to an operator.
func (b *Budget[T]) Status() Status {
	status := b.trusted.Status()
	status.Add(b.suspect.Status())
	status.Capacity = b.Slots
	return status
}
