package batch

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/sched"
	"github.com/hookwheel/hookwheel/sched/fair"
)

// Go has no priorities, so thousands of new callers would starve the work that is already accepted, and the
// callers of other owners. A long line therefore takes commands only as fast as the work that they cause gets done.
const (
	// workPerProcessor bounds the work that one batch sets off. A line that has more is long.
	workPerProcessor = 96
	// Beside quiet owners, who wait for each batch and for its work, one owner gets this fraction of a batch.
	ownerDivisor = 6
	// slowSendFactor makes batches larger while it is sending that takes the time, as on a slow disk.
	slowSendFactor = 4

	longestProcessorWait = 20 * time.Millisecond
	// quietFor is how long a quiet owner counts as present after its command.
	quietFor = 5 * time.Second
)

// Node is what the queues of one node know of each other. They share its processors, so a large batch in
// one delays the owners in all. The zero value is ready.
type Node struct {
	lastOwner atomic.Uint64
	quietSeen atomic.Bool
	lastQuiet atomic.Pointer[time.Time]
}

var ownerSeed = maphash.MakeSeed()

// note looks for a quiet owner: one who follows another, and has no command of its own ahead. The node's own work does not count.
func (n *Node) note(owner sched.Owner, isFirst bool) {
	if n.quietSeen.Load() || owner.Project == [16]byte{} {
		return
	}
	owner.Class = 0 // Forwarded commands have the same owner as local ones.
	if hash := maphash.Comparable(ownerSeed, owner); n.lastOwner.Load() != hash && n.lastOwner.Swap(hash) != 0 && isFirst {
		n.quietSeen.Store(true)
	}
}

func (n *Node) hasQuietOwners(now time.Time) bool {
	if n.quietSeen.Swap(false) {
		n.lastQuiet.Store(new(now))
	}
	last := n.lastQuiet.Load()
	return last != nil && now.Sub(*last) < quietFor
}

// quota is how much work a batch may have, in all and of one owner. The second is 0 for no limit.
type quota struct{ all, ofOwner int }

// pace waits until the goroutines that the last batch woke have run, and returns the quota of a long line's next batch.
func (q *Queue) pace(lastSendTook time.Duration) quota {
	began := time.Now()
	fair.AwaitProcessors(longestProcessorWait)
	now, next := time.Now(), quota{all: q.mostWork}
	if lastSendTook > slowSendFactor*max(now.Sub(began), time.Millisecond) {
		next.all *= slowSendFactor
	}
	if q.node.hasQuietOwners(now) {
		next.ofOwner = next.all / ownerDivisor
	}
	return next
}

// cutAwaited takes commands in their fair order. It stops at the first whose owner has had its quota,
// since all with less to send have had their turn by then.
func (q *Queue) cutAwaited(items []item, bytesLeft int, most quota) []item {
	if q.queuedWork > q.mostWork {
		q.lastCut = time.Now()
	}
	clear(q.workInBatch)
	workLeft, first := most.all, len(items)
	for next, found := q.awaited.First(); found && workLeft > 0; next, found = q.awaited.First() {
		if bytesLeft -= sizeOf(next.command); bytesLeft < 0 && len(items) > first {
			break
		}
		if most.ofOwner > 0 {
			if q.workInBatch[next.charge.Owner] >= most.ofOwner {
				break
			}
			q.workInBatch[next.charge.Owner] += next.work()
		}
		workLeft -= min(next.work(), q.mostWork/2) // A very wide event leaves most of its work to later commits.
		q.awaited.Pop()
		items = append(items, q.left(next))
	}
	return items
}
