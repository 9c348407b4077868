// Package fairbuffer holds the newest items of many owners, within limits for each
// owner and for all together. Room is made at the expense of whoever holds the
// most, so one owner's flood does not push out another's few.
//
// What a shelf does follows from its contents alone, never from the order of a
// map, so a replicated state machine can use one.
package fairbuffer

import (
	"cmp"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// Size is an amount of items.
type Size struct{ Count, Bytes int }

func (s Size) exceeds(limit Size) bool { return s.Count > limit.Count || s.Bytes > limit.Bytes }

// Item is one thing on a shelf. The lower its id, the older it is.
type Item[T any] struct {
	Owner, ID ids.ID
	Bytes     int
	Value     T
}

// Shelf is not safe for concurrent use.
type Shelf[T any] struct {
	each, all Size
	held      Size
	rows      map[ids.ID]*row[T]
}

// row is one owner's items, oldest first. It is never empty.
type row[T any] struct {
	items []Item[T]
	held  Size
}

// New returns an empty shelf with a limit for each owner and one for all.
func New[T any](each, all Size) *Shelf[T] {
	return &Shelf[T]{each: each, all: all, rows: map[ids.ID]*row[T]{}}
}

// Len returns the number of items.
func (s *Shelf[T]) Len() int { return s.held.Count }

// Add stores an item, whatever the limits.
func (s *Shelf[T]) Add(item Item[T]) {
	r := s.rows[item.Owner]
	if r == nil {
		r = new(row[T])
		s.rows[item.Owner] = r
	}
	at, _ := slices.BinarySearchFunc(r.items, item.ID, func(other Item[T], id ids.ID) int { return other.ID.Compare(id) })
	r.items = slices.Insert(r.items, at, item)
	s.count(r, 1, item.Bytes)
}

// Put stores an item, and then evicts the oldest ones until the limits hold.
func (s *Shelf[T]) Put(item Item[T], evicted func(Item[T])) {
	s.Add(item)
	for r := s.rows[item.Owner]; r.held.exceeds(s.each); {
		evicted(s.takeOldest(r))
	}
	for s.held.exceeds(s.all) {
		evicted(s.takeOldest(s.extreme(1)))
	}
}

// Take removes the oldest item of the owner who holds the least.
func (s *Shelf[T]) Take() (item Item[T], found bool) {
	if len(s.rows) == 0 {
		return item, false
	}
	return s.takeOldest(s.extreme(-1)), true
}

// RemoveFunc removes the items for which remove is true, visiting them in no set order.
func (s *Shelf[T]) RemoveFunc(remove func(Item[T]) bool) {
	for owner, r := range s.rows {
		r.items = slices.DeleteFunc(r.items, func(item Item[T]) bool {
			removed := remove(item)
			if removed {
				s.count(r, -1, -item.Bytes)
			}
			return removed
		})
		if len(r.items) == 0 {
			delete(s.rows, owner)
		}
	}
}

func (s *Shelf[T]) count(r *row[T], items, bytes int) {
	r.held = Size{r.held.Count + items, r.held.Bytes + bytes}
	s.held = Size{s.held.Count + items, s.held.Bytes + bytes}
}

func (s *Shelf[T]) takeOldest(r *row[T]) Item[T] {
	oldest := r.items[0]
	r.items[0], r.items = Item[T]{}, r.items[1:]
	s.count(r, -1, -oldest.Bytes)
	if len(r.items) == 0 {
		delete(s.rows, oldest.Owner)
	}
	return oldest
}

// extreme returns the row with the largest share of the shelf for a sign of 1,
// and the smallest for -1. Among equals it is the one with the oldest item.
func (s *Shelf[T]) extreme(sign int) (found *row[T]) {
	share := func(r *row[T]) int64 {
		return max(int64(r.held.Count)*int64(s.all.Bytes), int64(r.held.Bytes)*int64(s.all.Count))
	}
	for _, r := range s.rows {
		if found == nil || cmp.Or(sign*cmp.Compare(share(r), share(found)), found.items[0].ID.Compare(r.items[0].ID)) > 0 {
			found = r
		}
	}
	return found
}
