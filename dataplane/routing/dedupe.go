package routing

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/provider"
)

// IdempotencyKey returns the key to store for an inbound request, or "" if it has
// none. A preset's key is the provider's id, qualified with all else that the
// provider's retry would repeat, so that nothing but a retry is a duplicate.
func (c *Channel) IdempotencyKey(request *event.Request) string {
	id := c.Dedupe.Extract(request.Headers, request.Body)
	if id == "" {
		return ""
	}
	if c.Verifier != nil && c.Verifier.Key != nil {
		return keys.Qualify(id, qualifier(&c.Verifier.Preset, request))
	}
	if keys.Unqualified(id) != id {
		// The id ends like a qualified key, so without a qualifier its end would be cut off when it
		// is shown.
		return keys.Qualify(id, [ids.Size]byte{})
	}
	return id
}

// qualifier is equal for a request and its retries. It covers the sub-path and
// the query, since a retry goes to the same URL and another hook may not.
func qualifier(preset *provider.Preset, request *event.Request) (sum [ids.Size]byte) {
	repeated := request.Body
	switch preset.Retries {
	case provider.NoRetries:
		_, _ = rand.Read(sum[:]) // It never fails.
		return sum
	case provider.ChangedBody:
		repeated = []byte(Extractor{name: preset.HookField, jsonPath: preset.HookField}.find(request.Headers, request.Body))
	case provider.SameBody:
	}
	hash := sha256.New()
	var buffer [sha256.Size]byte
	for _, part := range [][]byte{request.Method, request.Path, request.Query, repeated} {
		hash.Write(binary.BigEndian.AppendUint32(buffer[:0], uint32(len(part))))
		hash.Write(part)
	}
	return [ids.Size]byte(hash.Sum(buffer[:0]))
}
