package authz

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// Serves reports whether an endpoint exists for a key that may listen. Another
// key's ephemeral endpoint does not, unless this key may read secrets anyway.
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
