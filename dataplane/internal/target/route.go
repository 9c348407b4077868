package target

import (
	"crypto/sha256"
	"fmt"

	"github.com/hookwheel/hookwheel/dataplane/egress"
)

// Route is all that decides how a request gets to its URL.
type Route struct {
	URL    *URL
	Policy *egress.Policy
	TLS    *TLSIdentity
}

// RouteKey is equal for routes that may share a connection. It is made of values, so that
// targets compiled apart do share, and a connection that one policy or certificate let in
// is never used under another.
type RouteKey struct {
	origin, policy           string
	certificate, authorities string
}

// Key returns the route's key.
func (r Route) Key() RouteKey {
	key := RouteKey{origin: r.URL.origin, policy: r.Policy.Key()}
	if r.TLS != nil {
		key.certificate, key.authorities = r.TLS.certificateDigest, r.TLS.authoritiesDigest
	}
	return key
}

// Digest returns the key as a short string.
func (k RouteKey) Digest() string {
	return digest(fmt.Appendf(nil, "%q %q %q %q", k.origin, k.policy, k.certificate, k.authorities))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return string(sum[:])
}
