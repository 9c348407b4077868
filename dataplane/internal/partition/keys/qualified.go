package keys

import (
	"encoding/hex"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// A provider may give one id to several events. Such an id is stored with a
// qualifier after it, and two submissions are duplicates only if both parts are
// equal. The qualifier has a fixed length, so the keys with one id are adjacent.
const (
	qualifierMark   = "\x1f"
	qualifierDigits = 2 * ids.Size
)

// Qualify returns the idempotency key to store for an id and its qualifier.
func Qualify(id string, qualifier [ids.Size]byte) string {
	var digits [qualifierDigits]byte
	hex.Encode(digits[:], qualifier[:])
	return id + qualifierMark + string(digits[:])
}

// Unqualified returns a stored idempotency key as its submitter gave it.
func Unqualified(key string) string {
	if end := len(key) - qualifierDigits - len(qualifierMark); end > 0 && key[end:end+len(qualifierMark)] == qualifierMark {
		return key[:end]
	}
	return key
}

// QualifiedIdempotency is the prefix of a project's idempotency keys that
// consist of id and any qualifier.
func QualifiedIdempotency(dst []byte, project ids.ID, id string) []byte {
	whole := Idempotency(dst, project, Qualify(id, [ids.Size]byte{}))
	return whole[:len(whole)-qualifierDigits]
}
