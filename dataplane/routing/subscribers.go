package routing

import (
	"slices"
	"sync/atomic"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// subscriberList is the endpoints of one channel.
//
// Readers get the slice itself, and keep it after the lock is released. Appending does not affect
// them. Any other edit copies the slice first if a reader has had it since the last copy. There is
// thus at most one copy for each read, which walks the whole list anyway, and many edits in a row
// take linear time.
type subscriberList struct {
	endpoints []*Endpoint
	shared    atomic.Bool
	byType    atomic.Pointer[typeIndex] // It is nil after an edit, until the next event.
}

// share needs only the table's read lock.
func (l *subscriberList) share() []*Endpoint {
	if !l.shared.Load() {
		l.shared.Store(true)
	}
	return slices.Clip(l.endpoints)
}

// editable returns a slice that no reader is using.
func (l *subscriberList) editable() []*Endpoint {
	l.byType.Store(nil)
	if l.shared.Swap(false) {
		l.endpoints = slices.Clone(l.endpoints)
	}
	return l.endpoints
}

type subscription struct{ channel, endpoint ids.ID }

// subscriptions says who subscribes to each channel.
type subscriptions struct {
	lists   map[ids.ID]*subscriberList
	indexes map[subscription]int32 // indexes into the lists
}

// put adds the endpoint, or replaces its earlier version.
func (s *subscriptions) put(channel ids.ID, e *Endpoint) {
	list := s.lists[channel]
	if list == nil {
		list = &subscriberList{}
		s.lists[channel] = list
	}
	if place, listed := s.indexes[subscription{channel, e.ID}]; listed {
		list.editable()[place] = e
		return
	}
	s.indexes[subscription{channel, e.ID}] = int32(len(list.endpoints))
	list.endpoints = append(list.endpoints, e)
	list.byType.Store(nil)
}

// remove moves the last subscriber into the removed one's position.
func (s *subscriptions) remove(channel, endpoint ids.ID) {
	list, place := s.lists[channel], s.indexes[subscription{channel, endpoint}]
	endpoints := list.editable()
	last := len(endpoints) - 1
	s.indexes[subscription{channel, endpoints[last].ID}] = place
	delete(s.indexes, subscription{channel, endpoint})
	endpoints[place], endpoints[last] = endpoints[last], nil
	list.endpoints = endpoints[:last]
	if last == 0 {
		delete(s.lists, channel)
	}
}
