package batch

import (
	"runtime"
	"runtime/metrics"
	"time"
)

// When more arrives than the processors can handle, a queue takes commands only
// as fast as the work that they cause gets done, and the surplus waits.
const (
	// workPerProcessor bounds the work that one batch sets off. A line that has more is long.
	workPerProcessor = 256
	// longLineDivisor makes the batches of a long line smaller. Others wait for each of them, and for the work that it sets off.
	longLineDivisor    = 4
	processorPoll      = time.Millisecond
	mostProcessorPolls = 10

	// Once an owner's oldest command has waited refuseAfter, its new ones are refused at once.
	refuseAfter = 2 * time.Second
	// longestWait is under the few seconds after which senders give up.
	longestWait = 2500 * time.Millisecond
)

// awaitProcessors waits, for at most a few polls, until the goroutines that the last batch woke have run. Go has
// no priorities, so without this thousands of new callers would starve the work that is already accepted.
func awaitProcessors() {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for range mostProcessorPolls {
		time.Sleep(processorPoll)
		if metrics.Read(runnable); runnable[0].Value.Uint64() <= uint64(runtime.GOMAXPROCS(0)) {
			return
		}
	}
}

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
	for q.queuedWork > q.mostWork {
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
