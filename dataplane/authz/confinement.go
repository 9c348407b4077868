package authz

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// NoEndpoint is an id that no endpoint has. An empty list of endpoints selects
// all of them, so a list that must select none contains this id.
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
// The key must reach every one of those channels, or it could redirect another owner's events. That
// does not tell apart two owners who share a channel, so the maker counts too. An endpoint whose
// maker was not confined belongs to the key only if no other confined key could own it.
func (c Confinement) Owns(table *routing.Table, channels []ids.ID, maker Confinement) bool {
	switch {
	case !c.Confined():
		return true
	case !c.Covers(channels):
		return false
	case !maker.Confined():
		return !table.AnyKeyConfinedTo(channels, c.isAnotherOwner)
	}
	// A wider key must share with the maker a channel that the endpoint does not
	// have, since any other subscriber's key has the endpoint's channels too.
	unsubscribed := func(channel ids.ID) bool { return !slices.Contains(channels, channel) }
	return slices.Equal(c, maker) || c.Covers(maker) && slices.ContainsFunc(maker, unsubscribed)
}

// isAnotherOwner reports whether a confined key reads endpoints, and has other channels than c.
func (c Confinement) isAnotherOwner(key *routing.Key) bool {
	reads := key.Role == hookwheelv1.Role_ROLE_OPERATOR || key.Role == hookwheelv1.Role_ROLE_VIEWER
	return reads && !slices.Equal(c, Of(key))
}

// OwnsEndpoint is Owns for an endpoint in the routing table.
func (c Confinement) OwnsEndpoint(table *routing.Table, endpoint *routing.Endpoint) bool {
	return c.Owns(table, endpoint.Channels, endpoint.MakerChannels)
}

// Endpoints returns the ids of the endpoints that a confined key owns now, in
// order.
func (c Confinement) Endpoints(table *routing.Table) (owned []ids.ID) {
	for _, channel := range c {
		for _, endpoint := range table.Subscribers(channel) {
			// An endpoint is judged once, at its first channel.
			if endpoint.Channels[0] == channel && c.OwnsEndpoint(table, endpoint) {
				owned = append(owned, endpoint.ID)
			}
		}
	}
	slices.SortFunc(owned, ids.ID.Compare)
	return owned
}

// Serves reports whether a key that may listen can use an endpoint. It cannot use another key's
// ephemeral endpoint, unless it may read secrets anyway.
func Serves(table *routing.Table, key *routing.Key, endpoint *routing.Endpoint) bool {
	if endpoint.Ephemeral && strings.HasSuffix(endpoint.Name, EphemeralSuffix(key)) {
		// The name says that this key made it, even if no maker was recorded.
		return Of(key).Covers(endpoint.Channels)
	}
	return Of(key).OwnsEndpoint(table, endpoint) && (!endpoint.Ephemeral || SeesSecrets(key))
}

// EphemeralSuffix ends the names of the ephemeral endpoints that a key makes.
func EphemeralSuffix(key *routing.Key) string {
	sum := sha256.Sum256(key.ID[:])
	return fmt.Sprintf("%x", sum[:4])
}
