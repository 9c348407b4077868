// Package cursor reads a queue's pending deliveries in order. A queue has two stored lists: new
// deliveries by id, and those with a due time by that time. A reader keeps a cursor into each,
// which also lets it skip the tombstones of finished work.
package cursor

import (
	"math"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// List is one of a queue's stored lists.
type List int

// Readers take the lists in turn, so that neither new events nor retries starve the other.
const (
	Fresh List = iota
	Due
	// Lists is how many there are.
	Lists
)

// Position is a place in a list. The zero value is the start. In the fresh list DueMS is always 0.
type Position struct {
	DueMS int64
	ID    ids.ID
}

// End is past every entry of a list.
var End = Position{DueMS: math.MaxInt64}

// Of returns where a queued delivery is listed.
func Of(id ids.ID, delivery *record.Delivery) Position { return Position{delivery.DueMs, id} }

// List returns the list of the delivery that is at this position.
func (p Position) List() List {
	if p.DueMS == 0 {
		return Fresh
	}
	return Due
}

// Rewind moves a cursor back to a position, unless it is there or before it already.
func (p *Position) Rewind(to Position) {
	if to.DueMS < p.DueMS || to.DueMS == p.DueMS && to.ID.Compare(p.ID) < 0 {
		*p = to
	}
}

// Scan returns up to limit entries of a list, starting at from, that are due at nowMS.
// next is the first entry that it left, or End.
func Scan(store partition.Reader, queue partition.QueueID, list List, from Position, nowMS int64, limit int) (found []Position, next Position, err error) {
	var prefix, start []byte
	if list == Fresh {
		prefix = keys.Fresh(nil, queue.Project, queue.Queue)
		start = keys.With(prefix, from.ID)
	} else {
		prefix = keys.Due(nil, queue.Project, queue.Queue)
		start = keys.With(keys.WithTime(prefix, from.DueMS), from.ID)
	}
	next = End
	err = store.Scan(start, keys.End(prefix), func(key, _ []byte) (bool, error) {
		at := Position{ID: keys.LastID(key)}
		if list == Due {
			at.DueMS = keys.Time(key[len(prefix):])
		}
		if at.DueMS > nowMS || len(found) == limit {
			next = at
			return false, nil
		}
		found = append(found, at)
		return true, nil
	})
	return found, next, err
}

// Read returns the delivery at a position, or nil if it has moved or ended since it was listed.
func Read(store partition.Reader, project ids.ID, at Position) (*record.Delivery, error) {
	delivery, err := store.Delivery(project, at.ID)
	if delivery == nil || !delivery.IsQueued() || delivery.DueMs != at.DueMS {
		return nil, err
	}
	return delivery, nil
}
