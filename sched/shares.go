package sched

import (
	"cmp"
	"container/heap"
	"math"
	"slices"
)

const (
	// marginDivisor sets how much an owner leaves for others. At 32, one that is alone gets over nine tenths.
	marginDivisor = 32
	// mostPassed bounds a search: it looks behind only this many siblings whose tickets are too large.
	mostPassed = 16
	// A ticket that is too large holds back more owners with each agingPasses searches, up to mostAge times.
	agingPasses = 64
	mostAge     = 64
)

// Shares divides one thing, such as memory, connections or workers, among owners. T is what waits for it.
//
// It has two rules. The first says how much an owner may take: it must leave free a 32nd of what it
// uses, a 32nd of what its channel uses, and a 32nd of what its project uses. So an owner alone gets
// nearly everything, yet one that arrives later finds room at once, and as grants end, all who want
// more come to have equal shares.
//
// The second says who is next. At each level of the tree of owners, it is the one that has been served
// least, and time spent away earns no credit (start-time fair queuing). One owner's tickets are served
// in the order of their arrival. A ticket that is only too large for the room is not overtaken by owners
// who use more than its own would, and the longer it waits, the less an owner must use to overtake it.
//
// Owners with no grant or ticket take no memory, but for the last few to leave while others wait. A Shares must not be copied once it is in use, and
// is not safe for concurrent use.
type Shares[T any] struct {
	// Capacity is how much there is. It may be changed at any time.
	Capacity int

	root    entry[T]
	entries map[place]*entry[T]
	spare   []*entry[T]
	// departed are unused entries that are kept, so that an owner with one ticket at a time is still charged for its turns.
	departed Turns[*entry[T]]
	passed   []*entry[T] // The entries that a search has taken out of their heaps for the moment.
	arrival  uint64
}

// Ticket is a place in the line of a Shares. Its user embeds it, so waiting allocates nothing. It must
// not be copied while it waits.
type Ticket[T any] struct {
	Value T

	turn   Turn[*Ticket[T]]
	leaf   *entry[T]
	amount int
	passes int // How often it has been too large.
}

// Grant is an amount that an owner uses. The zero value is one that has been released.
type Grant[T any] struct {
	leaf   *entry[T]
	amount int
}

// Used returns the sum of the grants.
func (s *Shares[T]) Used() int { return s.root.used }

// Waiting returns the number of tickets.
func (s *Shares[T]) Waiting() int { return s.root.tickets }

// Admits reports whether the first rule lets an owner take an amount.
func (s *Shares[T]) Admits(owner Owner, amount int) bool {
	return s.fits(amount, s.nearest(owner).room(s))
}

// fits lets an amount of over half the capacity through once that half is free, so that none is too large.
func (s *Shares[T]) fits(amount, room int) bool { return room >= max(min(amount, s.Capacity/2), 1) }

// Take grants an amount, whether or not there is room.
func (s *Shares[T]) Take(owner Owner, amount int) Grant[T] {
	return s.entryAt(place{owner, leafLevel}).grant(amount)
}

// Join puts a ticket at the back of its owner's line. One that is in that line already keeps its place.
func (s *Shares[T]) Join(ticket *Ticket[T], owner Owner, amount int) {
	if leaf := ticket.leaf; leaf != nil && leaf.shares == s && leaf.owner == owner {
		if amount != ticket.amount {
			leaf.count(0, amount-ticket.amount)
			ticket.amount = amount
		}
		return
	}
	ticket.Leave()
	ticket.turn.Value, ticket.leaf, ticket.amount, ticket.passes = ticket, s.entryAt(place{owner, leafLevel}), amount, 0
	ticket.leaf.line.Join(&ticket.turn)
	ticket.leaf.count(1, amount)
}

// Waiting reports whether the ticket is in a line.
func (t *Ticket[T]) Waiting() bool { return t.leaf != nil }

// IsFirst reports whether a waiting ticket is its owner's oldest.
func (t *Ticket[T]) IsFirst() bool { return t.turn.previous == nil }

// Leave takes the ticket out of its line, if it is in one.
func (t *Ticket[T]) Leave() {
	if leaf := t.leaf; leaf != nil {
		t.leaf = nil
		t.turn.Leave()
		leaf.count(-1, -t.amount)
		leaf.depart()
	}
}

// Next serves the first ticket that there is room for, and grants its amount.
func (s *Shares[T]) Next() (value T, grant Grant[T], found bool) {
	ticket, _ := s.search(&s.root, s.Capacity-s.root.used)
	if ticket == nil {
		return value, grant, false
	}
	grant = ticket.leaf.grant(ticket.amount)
	return ticket.serve(), grant, true
}

// First returns the ticket whose turn it is, whatever the room.
func (s *Shares[T]) First() (value T, found bool) {
	if s.root.tickets == 0 {
		return value, false
	}
	return s.first().Value, true
}

// Pop serves the ticket whose turn it is, and grants nothing. It is for things that are used up instead of returned.
func (s *Shares[T]) Pop() (value T, found bool) {
	if s.root.tickets == 0 {
		return value, false
	}
	return s.first().serve(), true
}

func (s *Shares[T]) first() *Ticket[T] {
	e := &s.root
	for e.level < leafLevel {
		e = e.ready[0]
	}
	return e.line.first.Value
}

func (t *Ticket[T]) serve() T {
	t.leaf.serve(t.amount)
	t.Leave()
	return t.Value
}

// search returns the first ticket below e that fits. Without one, it returns a ticket that is only too large, if there is one.
func (s *Shares[T]) search(e *entry[T], room int) (found, tooLarge *Ticket[T]) {
	if e.tickets == 0 || room <= 0 {
		return nil, nil
	}
	if e.level == leafLevel {
		first := e.line.first.Value
		if s.fits(first.amount, room) {
			return first, nil
		}
		first.passes++
		return nil, first
	}
	passedBefore, overtakesBelow := len(s.passed), math.MaxInt
	for passed := 0; len(e.ready) > 0 && passed < mostPassed; {
		if child := e.ready[0]; child.used < overtakesBelow {
			var large *Ticket[T]
			if found, large = s.search(child, room-child.margin()); found != nil {
				break
			} else if large != nil {
				age := min(1+large.passes/agingPasses, mostAge)
				overtakesBelow, tooLarge = min(overtakesBelow, max((child.used+large.amount)/age, 1)), large
				passed++
			}
		}
		s.passed = append(s.passed, e.ready[0])
		heap.Pop(&e.ready)
	}
	for _, child := range s.passed[passedBefore:] {
		heap.Push(&e.ready, child)
	}
	s.passed = s.passed[:passedBefore]
	return found, tooLarge
}

// Line returns how many of an owner's tickets wait, and the oldest of them.
func (s *Shares[T]) Line(owner Owner) (length int, oldest T) {
	if leaf := s.entries[place{owner, leafLevel}]; leaf != nil && leaf.tickets > 0 {
		return leaf.tickets, leaf.line.first.Value.Value
	}
	return 0, oldest
}

// Longest returns the oldest ticket of the owner that has the most, choosing the project first.
// Its cost grows with the number of owners.
func (s *Shares[T]) Longest() (value T, found bool) {
	if leaf := s.largest(func(e *entry[T]) int { return e.tickets }); leaf != nil {
		return leaf.line.first.Value.Value, true
	}
	return value, false
}

// Neediest returns the first ticket of the waiting owner that uses the least, choosing the project first.
// Its cost grows with the number of owners.
func (s *Shares[T]) Neediest() (value T, found bool) {
	if s.root.tickets == 0 {
		return value, false
	}
	e := &s.root
	for e.level < leafLevel {
		e = slices.MinFunc(e.ready, func(a, b *entry[T]) int { return cmp.Compare(a.used, b.used) })
	}
	return e.line.first.Value.Value, true
}

// Compare returns how much two owners use, at the first level on which they differ.
func (s *Shares[T]) Compare(a, b Owner) (usedByA, usedByB int) {
	ofA, ofB := place{a, leafLevel}, place{b, leafLevel}
	for ofA.level > projectLevel && ofA.parent() != ofB.parent() {
		ofA, ofB = ofA.parent(), ofB.parent()
	}
	used := func(at place) int {
		if e := s.entries[at]; e != nil {
			return e.used
		}
		return 0
	}
	return used(ofA), used(ofB)
}

// Status describes a Shares to an operator.
type Status struct {
	Capacity, Used, Waiting int
	// Loudest is the owner that uses and waits for the most.
	Loudest Owner
	// Refused counts the times that an owner was turned away or had to give way. The user of a Shares sets it.
	Refused uint64
}

// Status returns the present state. Its cost grows with the number of owners.
func (s *Shares[T]) Status() Status {
	status := Status{Capacity: s.Capacity, Used: s.root.used, Waiting: s.root.tickets}
	if leaf := s.largest(func(e *entry[T]) int { return e.used + e.wanted }); leaf != nil {
		status.Loudest = leaf.owner
	}
	return status
}

// Add combines the states of several things of one kind. The loudest is that of the one with the most waiting, or else the most used.
func (s *Status) Add(other Status) {
	if other.Waiting > s.Waiting || other.Waiting == s.Waiting && other.Used > s.Used {
		s.Loudest = other.Loudest
	}
	s.Capacity += other.Capacity
	s.Used += other.Used
	s.Waiting += other.Waiting
	s.Refused += other.Refused
}

// Amount returns the grant's size.
func (g *Grant[T]) Amount() int { return g.amount }

// Room returns how much more the grant's owner may take.
func (g *Grant[T]) Room() int { return g.leaf.room(g.leaf.shares) }

// Resize changes the grant's size, whether or not there is room.
func (g *Grant[T]) Resize(amount int) {
	for e := g.leaf; e != nil; e = e.parent {
		e.used += amount - g.amount
	}
	g.amount = amount
}

// Charge counts a cost as service to the grant's owner. It is for one that is known only afterwards, such as time.
func (g *Grant[T]) Charge(cost int) { g.leaf.charge(cost) }

// Release ends the grant, unless it has ended.
func (g *Grant[T]) Release() {
	if leaf := g.leaf; leaf != nil {
		g.Resize(0)
		g.leaf = nil
		leaf.grants--
		leaf.depart()
	}
}
