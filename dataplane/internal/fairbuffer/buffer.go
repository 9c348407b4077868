// Package fairbuffer keeps the newest items of many owners, within a limit for each owner and one
// for all together. It evicts from the owner who has the most, so one owner's flood does not push
// out another's few items.
//
// A buffer's behaviour depends only on its contents, never on the order of a map, so a replicated
// state machine can use one.
package fairbuffer

import (
	"cmp"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// Size is an amount of items.
type Size struct{ Count, Bytes int }

func (b Size) exceeds(limit Size) bool { return b.Count > limit.Count || b.Bytes > limit.Bytes }

// Item is an entry in a buffer. The lower its id, the older it is.
type Item[T any] struct {
	Owner, ID ids.ID
	Bytes     int
	Value     T
}

// Buffer contains the items. It is not safe for concurrent use.
type Buffer[T any] struct {
	each, all Size
	size      Size
	queues    map[ids.ID]*queue[T]
}

// queue is one owner's items, oldest first. It is never empty.
type queue[T any] struct {
	items []Item[T]
	size  Size
}

// New returns an empty buffer with a limit for each owner and one for all.
func New[T any](each, all Size) *Buffer[T] {
	return &Buffer[T]{each: each, all: all, queues: map[ids.ID]*queue[T]{}}
}

// Len returns the number of items.
func (b *Buffer[T]) Len() int { return b.size.Count }

// Add stores an item, whatever the limits.
func (b *Buffer[T]) Add(item Item[T]) {
	q := b.queues[item.Owner]
	if q == nil {
		q = new(queue[T])
		b.queues[item.Owner] = q
	}
	at, _ := slices.BinarySearchFunc(q.items, item.ID, func(other Item[T], id ids.ID) int { return other.ID.Compare(id) })
	q.items = slices.Insert(q.items, at, item)
	b.count(q, 1, item.Bytes)
}

// Put stores an item, and then evicts the oldest ones until the buffer is within its limits.
func (b *Buffer[T]) Put(item Item[T], evicted func(Item[T])) {
	b.Add(item)
	for q := b.queues[item.Owner]; q.size.exceeds(b.each); {
		evicted(b.takeOldest(q))
	}
	for b.size.exceeds(b.all) {
		evicted(b.takeOldest(b.byShare(1)))
	}
}

// Take removes the oldest item of the owner who has the least.
func (b *Buffer[T]) Take() (item Item[T], found bool) {
	if len(b.queues) == 0 {
		return item, false
	}
	return b.takeOldest(b.byShare(-1)), true
}

// RemoveFunc removes the items for which remove is true, visiting them in no set order.
func (b *Buffer[T]) RemoveFunc(remove func(Item[T]) bool) {
	for owner, q := range b.queues {
		q.items = slices.DeleteFunc(q.items, func(item Item[T]) bool {
			removed := remove(item)
			if removed {
				b.count(q, -1, -item.Bytes)
			}
			return removed
		})
		if len(q.items) == 0 {
			delete(b.queues, owner)
		}
	}
}

func (b *Buffer[T]) count(q *queue[T], items, bytes int) {
	q.size = Size{q.size.Count + items, q.size.Bytes + bytes}
	b.size = Size{b.size.Count + items, b.size.Bytes + bytes}
}

func (b *Buffer[T]) takeOldest(q *queue[T]) Item[T] {
	oldest := q.items[0]
	q.items[0], q.items = Item[T]{}, q.items[1:]
	b.count(q, -1, -oldest.Bytes)
	if len(q.items) == 0 {
		delete(b.queues, oldest.Owner)
	}
	return oldest
}

// byShare returns the queue with the largest share of the buffer for a sign of 1,
// and the smallest for -1. Among equals it is the one with the oldest item.
func (b *Buffer[T]) byShare(sign int) (found *queue[T]) {
	share := func(q *queue[T]) int64 {
		return max(int64(q.size.Count)*int64(b.all.Bytes), int64(q.size.Bytes)*int64(b.all.Count))
	}
	for _, q := range b.queues {
		if found == nil || cmp.Or(sign*cmp.Compare(share(q), share(found)), found.items[0].ID.Compare(q.items[0].ID)) > 0 {
			found = q
		}
	}
	return found
}
