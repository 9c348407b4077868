package batch

import "time"

// When more arrives than can be sent, the surplus waits, and is refused only once it has waited for long.
const (
	// Once an owner's oldest command has waited refuseAfter, its new ones are refused at once.
	refuseAfter = 2 * time.Second
	// longestWait is under the few seconds after which senders give up.
	longestWait = 2500 * time.Millisecond
	// mostShed keeps refused callers from all running at once.
	mostShed = 64
)

// isOverShare reports whether a command's owner has too many bytes waiting, or a long line that moves too
// slowly. A send that takes long is not the owner's doing, so only the wait up to the last one counts.
func (q *Queue) isOverShare(a *awaited) bool {
	if !q.awaited.Admits(a.charge.Owner, sizeOf(a.command)) {
		return true
	}
	if q.queuedWork < q.mostWork {
		return false
	}
	length, oldest := q.awaited.Line(a.charge.Owner)
	return length > 0 && !oldest.joinedLongLine.IsZero() && q.lastCut.Sub(oldest.joinedLongLine) > refuseAfter
}

// shed refuses the callers who have waited too long in a long queue, starting with the owner who has the most.
func (q *Queue) shed() (refused []item) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.queuedWork > q.mostWork && len(refused) < mostShed {
		oldest, _ := q.awaited.Longest()
		if oldest.joinedLongLine.IsZero() || time.Since(oldest.joinedLongLine) <= longestWait {
			break
		}
		oldest.ticket.Leave()
		oldest.room.Release()
		refused = append(refused, q.left(oldest))
	}
	return refused
}
