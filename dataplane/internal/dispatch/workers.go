package dispatch

import (
	"sync/atomic"

	"github.com/hookwheel/hookwheel/dataplane/internal/destination/httpclient"
)

// mostIdleWorkers keeps grown stacks and buffers for the next burst, at a bounded cost.
const mostIdleWorkers = 512

// workers are the goroutines that make attempts. The budget bounds their number.
type workers struct {
	idle    chan *claim
	waiting atomic.Int32
	run     func(*claim, *workspace) (next *claim)
}

// workspace is what a worker reuses from one attempt to the next.
type workspace struct {
	attempt httpclient.Attempt
	result  httpclient.Result
	details []byte
	headers []byte
}

func (w *workers) hand(c *claim) {
	select {
	case w.idle <- c:
	default:
		go w.work(c)
	}
}

func (w *workers) work(c *claim) {
	var space workspace
	for c != nil {
		if c = w.run(c, &space); c != nil {
			continue
		}
		if w.waiting.Add(1) <= mostIdleWorkers {
			c = <-w.idle
		}
		w.waiting.Add(-1)
	}
}
