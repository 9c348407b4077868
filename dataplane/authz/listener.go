package authz

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// Serves reports whether an endpoint exists for a key that may listen. Another
// key's ephemeral endpoint does not, unless this key may read secrets anyway.
func Serves(key *routing.Key, endpoint *routing.Endpoint) bool {
	anothers := endpoint.Ephemeral && !strings.HasSuffix(endpoint.Name, EphemeralSuffix(key))
	return Of(key).OwnsEndpoint(endpoint) && (!anothers || SeesSecrets(key))
}

// EphemeralSuffix ends the names of the ephemeral endpoints that a key makes.
func EphemeralSuffix(key *routing.Key) string {
	sum := sha256.Sum256(key.ID[:])
	return fmt.Sprintf("%x", sum[:4])
}
