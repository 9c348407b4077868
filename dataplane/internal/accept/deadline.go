package accept

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// commitWait is how long a submission waits for its commit, which is enough for an election.
	commitWait = 5 * time.Second
	// deadlineStep is how much longer it may wait, so that many submissions can share one timer.
	deadlineStep = 50 * time.Millisecond
)

// deadlines gives out contexts that end once a submission has waited long enough.
type deadlines struct{ current atomic.Pointer[deadline] }

type deadline struct {
	context.Context
	lastStart time.Time
	cancel    context.CancelFunc // It is never called, since the deadline frees the context.
}

func (d *deadlines) next() context.Context {
	current := d.current.Load()
	if current == nil || time.Until(current.lastStart) < 0 {
		current = &deadline{lastStart: time.Now().Add(deadlineStep)}
		current.Context, current.cancel = context.WithDeadline(context.Background(), current.lastStart.Add(commitWait))
		d.current.Store(current)
	}
	return current.Context
}
