package routing

import (
	"slices"
	"sync/atomic"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// subscriberList is the endpoints of one channel.
//
// Readers are lent the slice itself and keep it past the lock. Appending does
// not disturb them. Any other edit is made in place, unless the slice has been
// lent since it was last copied. So a copy is paid for by a reader, who walks
// the whole list anyway, and a run of edits to a wide channel stays linear.
type subscriberList struct {
	endpoints []*Endpoint
	lent      atomic.Bool
}

// lend needs only the table's read lock.
func (l *subscriberList) lend() []*Endpoint {
	if !l.lent.Load() {
		l.lent.Store(true)
	}
	return slices.Clip(l.endpoints)
}

// editable returns a slice that no reader holds.
func (l *subscriberList) editable() []*Endpoint {
	if l.lent.Swap(false) {
		l.endpoints = slices.Clone(l.endpoints)
	}
	return l.endpoints
}

type subscription struct{ channel, endpoint ids.ID }

// subscriptions says who subscribes to each channel.
type subscriptions struct {
	lists  map[ids.ID]*subscriberList
	places map[subscription]int32 // indexes into the lists
}

// put adds the endpoint, or replaces its earlier version.
func (s *subscriptions) put(channel ids.ID, e *Endpoint) {
	list := s.lists[channel]
	if list == nil {
		list = &subscriberList{}
		s.lists[channel] = list
	}
	if place, listed := s.places[subscription{channel, e.ID}]; listed {
		list.editable()[place] = e
		return
	}
	s.places[subscription{channel, e.ID}] = int32(len(list.endpoints))
	list.endpoints = append(list.endpoints, e)
}

// remove gives a subscriber's place to the last one.
func (s *subscriptions) remove(channel, endpoint ids.ID) {
	list, place := s.lists[channel], s.places[subscription{channel, endpoint}]
	endpoints := list.editable()
	last := len(endpoints) - 1
	s.places[subscription{channel, endpoints[last].ID}] = place
	delete(s.places, subscription{channel, endpoint})
	endpoints[place], endpoints[last] = endpoints[last], nil
	list.endpoints = endpoints[:last]
	if last == 0 {
		delete(s.lists, channel)
	}
}
