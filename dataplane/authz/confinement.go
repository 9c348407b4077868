package authz

import (
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// NoEndpoint is an id that no endpoint has. An empty list of endpoints selects
// all of them, so a list that must select none holds this id.
var NoEndpoint = ids.ID{ids.Size - 1: 1}

// Confinement is the channels that a key is confined to, in order of id. If it
// is empty, the key reaches its whole project.
type Confinement []ids.ID

// Of returns a key's confinement, which must not be changed.
func Of(key *routing.Key) Confinement { return key.Channels }

// Confined reports whether some of the project is out of reach.
func (c Confinement) Confined() bool { return len(c) > 0 }

// Reaches reports whether a channel of the key's project exists for the key.
func (c Confinement) Reaches(channel ids.ID) bool {
	_, listed := slices.BinarySearchFunc(c, channel, ids.ID.Compare)
	return listed || !c.Confined()
}

// Covers reports whether the key reaches all of some channels. An empty list
// stands for the whole project.
func (c Confinement) Covers(channels []ids.ID) bool {
	beyond := func(channel ids.ID) bool { return !c.Reaches(channel) }
	return !c.Confined() || len(channels) > 0 && !slices.ContainsFunc(channels, beyond)
}

// Owns reports whether an endpoint exists for the key, given the channels that it
// subscribes to and the confinement of the key that made it.
//
// The key must reach every one of those channels, or it could redirect another's
// events. That does not tell two owners apart on a channel that they share, so
// the maker counts too: two keys are different owners if each has a channel that
// the other lacks.
func (c Confinement) Owns(channels []ids.ID, maker Confinement) bool {
	return c.Covers(channels) && (c.Covers(maker) || maker.Covers(c))
}

// OwnsEndpoint is Owns for an endpoint in the routing table.
func (c Confinement) OwnsEndpoint(endpoint *routing.Endpoint) bool {
	return c.Owns(endpoint.Channels, endpoint.MakerChannels)
}

// Endpoints returns the ids of the endpoints that a confined key owns now, in
// order.
func (c Confinement) Endpoints(table *routing.Table) (owned []ids.ID) {
	for _, channel := range c {
		for _, endpoint := range table.Subscribers(channel) {
			// An endpoint is judged once, at its first channel.
			if endpoint.Channels[0] == channel && c.OwnsEndpoint(endpoint) {
				owned = append(owned, endpoint.ID)
			}
		}
	}
	slices.SortFunc(owned, ids.ID.Compare)
	return owned
}
