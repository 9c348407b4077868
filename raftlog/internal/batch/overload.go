package batch

import (
	"runtime"
	"runtime/metrics"
	"time"
)

// When more arrives than the processors can handle, a queue takes commands only
// as fast as the work that they cause gets done, and refuses the surplus early.
const (
	// callersPerProcessor bounds the work that one batch sets off.
	callersPerProcessor = 256
	processorPoll       = time.Millisecond
	mostProcessorPolls  = 50

	// A line of jamLength that lasts for jamTime is no passing burst.
	jamLength = 4096
	jamTime   = 250 * time.Millisecond
)

// awaitProcessors lets the work of the last batch go first, for a bounded time.
// Go has no priorities, so thousands of callers would crowd it out.
func awaitProcessors() {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for range mostProcessorPolls {
		time.Sleep(processorPoll)
		if metrics.Read(runnable); runnable[0].Value.Uint64() <= uint64(runtime.GOMAXPROCS(0)) {
			return
		}
	}
}

// jam notes since when a line has been too long. One that stands still is not
// overloaded: it waits for a leader, and its callers are to be held.
type jam struct {
	since time.Time
	moves bool
}

func (j *jam) lasts(length int) bool {
	switch {
	case length < jamLength:
		j.since = time.Time{}
	case j.since.IsZero():
		j.since, j.moves = time.Now(), false
	default:
		return j.moves && time.Since(j.since) > jamTime
	}
	return false
}
