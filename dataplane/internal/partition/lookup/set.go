package lookup

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// set has the items of one list in a selection.
type set[T comparable] map[T]struct{}

func setOf[T comparable](items []T) set[T] {
	c := make(set[T], len(items))
	for _, item := range items {
		c[item] = struct{}{}
	}
	return c
}

func idSet(encoded [][]byte) set[ids.ID] {
	c := make(set[ids.ID], len(encoded))
	for _, id := range encoded {
		c[ids.FromBytes(id)] = struct{}{}
	}
	return c
}

func (c set[T]) has(item T) bool {
	_, found := c[item]
	return found
}

// allows is like has, but an empty set allows everything.
func (c set[T]) allows(item T) bool { return len(c) == 0 || c.has(item) }
