package keys

import "github.com/hookwheel/hookwheel/dataplane/ids"

const (
	fence = 'z'
	held  = 'b'
)

// Fences lists the channels of this partition that have become spread.
func Fences(dst []byte) []byte { return append(dst, fence) }

// AllHeld lists the held deliveries of every queue.
func AllHeld(dst []byte) []byte { return append(dst, held) }

// Held lists a queue's held deliveries.
func Held(dst []byte, project, queueID ids.ID) []byte {
	return With(ofProject(dst, held, project), queueID)
}

// HeldQueue returns the queue of a key in a Held list.
func HeldQueue(key []byte) ids.ID { return ids.ID(key[1+ids.Size:]) }

// ProjectIdempotency is the prefix of all of a project's idempotency keys.
func ProjectIdempotency(dst []byte, project ids.ID) []byte {
	return ofProject(dst, idempotency, project)
}
