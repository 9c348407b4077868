package query

import (
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// Scope is the part of history that a call is about. The caller resolves the channels and
// endpoints that a filter names, since that depends on who asks, and puts them here. The filter's
// own lists are then ignored.
type Scope struct {
	Project ids.ID
	// Channels, if any, are the only ones whose history is seen. Jobs have none.
	Channels []ids.ID
	// Endpoints, if any, are the only ones whose deliveries are seen.
	Endpoints []ids.ID
	// Owned, if any, are the only endpoints that exist for the caller, in order of
	// id. Others' deliveries are not seen, and count in no event's status.
	Owned []ids.ID
	// Stored says that the filter is a stored operation's. Its event types are not
	// checked again, since an earlier version accepted more of them.
	Stored bool
}

// Owns reports whether an endpoint exists for the caller.
func (s Scope) Owns(endpoint ids.ID) bool {
	_, found := slices.BinarySearchFunc(s.Owned, endpoint, ids.ID.Compare)
	return found || len(s.Owned) == 0
}

// HasChannel reports whether a channel's history is in the scope.
func (s Scope) HasChannel(channel ids.ID) bool {
	return len(s.Channels) == 0 || slices.Contains(s.Channels, channel)
}

// SelectedEndpoints returns the endpoints whose deliveries are seen; none means all.
func (s Scope) SelectedEndpoints() []ids.ID {
	if len(s.Endpoints) == 0 {
		return s.Owned
	}
	selected := slices.DeleteFunc(slices.Clone(s.Endpoints), func(id ids.ID) bool { return !s.Owns(id) })
	if len(selected) == 0 {
		return []ids.ID{authz.NoEndpoint}
	}
	return selected
}

// recipients counts those of an event's recipients that exist for the caller.
func (s Scope) recipients(event *record.Item) (count int) {
	for queue := range event.Event.FirstDeliveries(ids.FromBytes(event.Id)) {
		if s.Owns(queue) {
			count++
		}
	}
	return count
}
