package sched

import "container/heap"

// These bound the entries that are kept for reuse, and those that are kept for their owner's return.
const (
	maxSpareEntries    = 1024
	maxDepartedEntries = 1024
)

// entry is the state of one place in a Shares' tree of owners. Its sums include all that is below it.
type entry[T any] struct {
	place
	shares             *Shares[T]
	parent             *entry[T]
	children           Turns[*entry[T]]
	sibling, departure Turn[*entry[T]]

	used    int // The sum of the grants.
	tickets int
	wanted  int // The sum of the tickets' amounts.

	// served is the service that it has had, on its parent's clock. That clock is what served was for the last child to get a turn.
	served, clock uint64
	arrival       uint64 // It decides between equals.
	ready         readyHeap[T]
	index         int // In its parent's heap, where it is while it has tickets.

	// Only a leaf has these.
	line   Turns[*Ticket[T]]
	grants int
}

// entryAt makes the entry if there is none.
func (s *Shares[T]) entryAt(at place) *entry[T] {
	if at.level == 0 {
		return &s.root
	}
	e := s.entries[at]
	if e != nil {
		return e
	}
	if last := len(s.spare) - 1; last >= 0 {
		e, s.spare = s.spare[last], s.spare[:last]
	} else {
		e = new(entry[T])
	}
	if s.entries == nil {
		s.entries = map[place]*entry[T]{}
	}
	e.place, e.shares, e.parent, e.served, e.clock = at, s, s.entryAt(at.parent()), 0, 0
	e.sibling.Value, e.departure.Value = e, e
	e.parent.children.Join(&e.sibling)
	s.entries[at] = e
	return e
}

// nearest returns an owner's leaf, or else the lowest entry above it that exists.
func (s *Shares[T]) nearest(owner Owner) *entry[T] {
	for at := (place{owner, leafLevel}); at.level > 0; at = at.parent() {
		if e := s.entries[at]; e != nil {
			return e
		}
	}
	return &s.root
}

// largest follows the child with the largest size down to a leaf. It returns nil if all sizes are 0.
func (s *Shares[T]) largest(size func(*entry[T]) int) *entry[T] {
	e := &s.root
	if size(e) == 0 {
		return nil
	}
	for e.level < leafLevel {
		largest := e.children.first
		for child := largest.next; child != nil; child = child.next {
			if size(child.Value) > size(largest.Value) {
				largest = child
			}
		}
		e = largest.Value
	}
	return e
}

// depart follows the end of a grant or a ticket.
func (e *entry[T]) depart() {
	s := e.shares
	e.dropIfUnused(true)
	for s.departed.Len() > maxDepartedEntries || s.departed.Len() > 0 && s.root.tickets == 0 {
		oldest, _ := s.departed.Pop()
		oldest.dropIfUnused(false)
	}
}

// dropIfUnused goes on upwards. With mayKeep, it keeps an entry that has been served ahead of siblings who still wait.
func (e *entry[T]) dropIfUnused(mayKeep bool) {
	for ; e.parent != nil && e.grants == 0 && e.tickets == 0 && e.children.Len() == 0; e = e.parent {
		s := e.shares
		if e.departure.Leave(); mayKeep && e.parent.tickets > 0 && e.served > e.parent.clock {
			s.departed.Join(&e.departure)
			return
		}
		e.sibling.Leave()
		delete(s.entries, e.place)
		if len(s.spare) < maxSpareEntries {
			s.spare = append(s.spare, e)
		}
	}
}

// margin is what the entry must leave free for its siblings.
func (e *entry[T]) margin() int {
	if e.level == leafLevel && e.owner == e.parent.owner {
		return 0 // A channel that is not divided further has its margin already.
	}
	return e.used / marginDivisor
}

func (e *entry[T]) room(s *Shares[T]) int {
	room := s.Capacity - s.root.used
	for ; e.parent != nil; e = e.parent {
		room -= e.margin()
	}
	return room
}

func (e *entry[T]) grant(amount int) Grant[T] {
	e.grants++
	grant := Grant[T]{leaf: e}
	grant.Resize(amount)
	return grant
}

// count notes tickets that came or went.
func (e *entry[T]) count(tickets, wanted int) {
	for ; e != nil; e = e.parent {
		had := e.tickets
		e.tickets += tickets
		e.wanted += wanted
		switch {
		case e.parent == nil:
		case had == 0 && e.tickets > 0:
			e.served = max(e.served, e.parent.clock)
			e.arrive()
			heap.Push(&e.parent.ready, e)
		case had > 0 && e.tickets == 0:
			heap.Remove(&e.parent.ready, e.index)
		}
	}
}

func (e *entry[T]) arrive() {
	e.shares.arrival++
	e.arrival = e.shares.arrival
}

// serve counts a turn. An entry that was passed over for lack of room has earned no credit by that.
func (e *entry[T]) serve(cost int) {
	for at := e; at.parent != nil; at = at.parent {
		at.parent.clock = max(at.served, at.parent.clock)
	}
	e.charge(cost)
}

func (e *entry[T]) charge(cost int) {
	for ; e.parent != nil; e = e.parent {
		e.served = max(e.served, e.parent.clock) + uint64(cost)
		e.arrive()
		if e.tickets > 0 {
			heap.Fix(&e.parent.ready, e.index)
		}
	}
}

// readyHeap is the children that have tickets, with the least served on top.
type readyHeap[T any] []*entry[T]

func (h *readyHeap[T]) Len() int { return len(*h) }

func (h *readyHeap[T]) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.served < b.served || a.served == b.served && a.arrival < b.arrival
}

func (h *readyHeap[T]) Swap(i, j int) {
	entries := *h
	entries[i], entries[j] = entries[j], entries[i]
	entries[i].index, entries[j].index = i, j
}

func (h *readyHeap[T]) Push(value any) {
	e := value.(*entry[T])
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *readyHeap[T]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}
