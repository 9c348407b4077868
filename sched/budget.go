package sched

import "time"

// Once suspect queues have pacedFrom slots, their starts are suspectGap apart. Calls that start
// together time out together, and a thousand new connections at once delay everyone.
const (
	pacedFrom  = 256
	suspectGap = 2 * time.Millisecond
)

// Class says how likely a queue's next attempt is to keep its slots for long.
type Class uint8

const (
	// Idle has nothing under way and needs one slot, and its last attempt did not time out.
	Idle Class = iota
	// Responsive has just finished an attempt without timing out.
	Responsive
	// Suspect may be hanging, or has so many slots that it would do harm if it began to.
	Suspect
	classes
)

// Budget shares a node's in-flight slots among queues of type T. The queues of a class take
// turns, and so do the classes. Suspect queues together get three eighths of the slots, so
// recipients that hang cannot fill the node. The last eighth is kept for idle queues, so a
// few busy recipients cannot either. It is not safe for concurrent use.
type Budget[T any] struct {
	// Slots is how many there are.
	Slots int

	used, usedBySuspect int
	lastSuspect         time.Time
	turns               [classes]Turns[T]
	last                Class
}

// Grant is the slots of one attempt.
type Grant struct {
	slots   int
	suspect bool
}

// Slots returns the grant's size.
func (g *Grant) Slots() int { return g.slots }

// Used returns how many slots are granted.
func (b *Budget[T]) Used() int { return b.used }

// Join has a queue wait for its turn in a class.
func (b *Budget[T]) Join(turn *Turn[T], class Class) { b.turns[class].Join(turn) }

// Next removes and returns the next waiting queue that there is room for.
func (b *Budget[T]) Next(now time.Time) (queue T, found bool) {
	for range classes {
		b.last = (b.last + 1) % classes
		if b.turns[b.last].Len() > 0 && b.Admits(b.last, now) {
			return b.turns[b.last].Pop()
		}
	}
	return queue, false
}

// NextPaced returns when a suspect queue that waits only for the pace may start, if there is one.
func (b *Budget[T]) NextPaced(now time.Time) (at time.Time, found bool) {
	return b.lastSuspect.Add(suspectGap), b.turns[Suspect].Len() > 0 && b.paced(now)
}

func (b *Budget[T]) paced(now time.Time) bool {
	return b.usedBySuspect >= pacedFrom && now.Sub(b.lastSuspect).Abs() < suspectGap
}

// Admits reports whether a queue of this class may start an attempt.
func (b *Budget[T]) Admits(class Class, now time.Time) bool {
	switch class {
	case Idle:
		return b.used < b.Slots
	case Responsive:
		return b.used < b.Slots*7/8
	default:
		return b.used < b.Slots*7/8 && b.usedBySuspect < b.Slots*3/8 && !b.paced(now)
	}
}

// Take grants slots to an attempt that was admitted. It may go over the budget by this
// one attempt, so that the largest payload still gets its turn.
func (b *Budget[T]) Take(class Class, slots int, now time.Time) Grant {
	grant := Grant{suspect: class == Suspect}
	if grant.suspect {
		b.lastSuspect = now
	}
	b.Grow(&grant, slots)
	return grant
}

// Grow adds slots to a grant.
func (b *Budget[T]) Grow(grant *Grant, slots int) {
	grant.slots += slots
	b.used += slots
	if grant.suspect {
		b.usedBySuspect += slots
	}
}

// Shrink gives back all but keep of a finished attempt's slots. Those that are kept do not count as suspect.
func (b *Budget[T]) Shrink(grant *Grant, keep int) {
	b.Grow(grant, -grant.slots)
	grant.suspect = false
	b.Grow(grant, keep)
}
