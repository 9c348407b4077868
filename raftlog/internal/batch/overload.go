package batch

import (
	"runtime"
	"runtime/metrics"
	"slices"
	"time"
)

// When more arrives than the processors can handle, a queue takes commands only
// as fast as the work that they cause gets done, and the surplus waits.
const (
	// callersPerProcessor bounds the work that one batch sets off.
	callersPerProcessor = 256
	processorPoll       = time.Millisecond
	mostProcessorPolls  = 50

	// longestWait is under the few seconds after which senders give up.
	longestWait = 2500 * time.Millisecond
)

// awaitProcessors waits, for at most 50 polls, until the goroutines that the last batch woke have run. Go has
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

// shed refuses the callers at the head of a long queue who have waited too long. It does not refuse new
// callers at once, because senders come straight back, and answering them would take the processor time that
// the queue needs.
func (q *Queue) shed() (refused []item) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for len(q.awaited)-n > q.mostCallers && q.awaited[n].waiter.isOverdue() {
		n += q.awaited[n].waiter.expected
	}
	refused = slices.Clone(q.awaited[:n])
	clear(q.awaited[:n])
	q.awaited = q.awaited[n:]
	for _, dropped := range refused {
		q.queuedBytes -= dropped.size()
		q.pendingBytes -= dropped.size()
	}
	return refused
}

// isOverdue is false once any of the waiter's commands has been sent.
func (w *waiter) isOverdue() bool {
	return len(w.results) == 0 && !w.joinedLongLine.IsZero() && time.Since(w.joinedLongLine) > longestWait
}
