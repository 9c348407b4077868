package keys

import "github.com/hookwheel/hookwheel/dataplane/ids"

// IsLookedUpInOrder reports whether the key is a receipt's. Each event with an idempotency key looks for
// one, nearly always in vain, and at a place just after the last event's.
func IsLookedUpInOrder(key []byte) bool { return key[0] == receipt && len(key) == receiptBytes }

const receiptBytes = 1 + 8 + ids.Size
