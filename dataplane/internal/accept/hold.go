package accept

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// holdLimit is how long a submission waits out an election.
	holdLimit = 5 * time.Second
	// holdStep is how much longer it may wait, so that many can share one timer.
	holdStep = 50 * time.Millisecond
)

// holds gives out contexts that end once a submission has waited long enough.
type holds struct{ current atomic.Pointer[hold] }

type hold struct {
	context.Context
	lastStart time.Time
	release   context.CancelFunc // Never called: the deadline frees it.
}

func (h *holds) begin() context.Context {
	current := h.current.Load()
	if current == nil || time.Until(current.lastStart) < 0 {
		current = &hold{lastStart: time.Now().Add(holdStep)}
		current.Context, current.release = context.WithDeadline(context.Background(), current.lastStart.Add(holdLimit))
		h.current.Store(current)
	}
	return current.Context
}
