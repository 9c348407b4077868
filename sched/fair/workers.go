package fair

import (
	"context"
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

// timeSlice is how long work goes on before Yield lets others have a turn.
const timeSlice = 2 * time.Millisecond

// Workers bounds how many goroutines do some costly kind of work at once. Owners get equal time.
type Workers struct{ semaphore *Semaphore }

// NewWorkers returns room for that many goroutines.
func NewWorkers(count int) *Workers { return &Workers{NewSemaphore(count)} }

// Work is one goroutine's turn. The zero value is one that has ended.
type Work struct {
	permit Permit
	owner  sched.Owner
	began  time.Time
}

// Begin waits for an owner's turn until ctx ends. The work must be ended.
func (w *Workers) Begin(ctx context.Context, owner sched.Owner) (Work, error) {
	permit, err := w.semaphore.Acquire(ctx, owner, 1)
	return Work{permit, owner, time.Now()}, err
}

// Status describes the workers to an operator.
func (w *Workers) Status() sched.Status { return w.semaphore.Status() }

// Active reports whether the work has begun and not ended.
func (w *Work) Active() bool { return w.permit.from != nil }

// End charges the work's time to its owner, and lets the next begin. It does nothing if the work has ended.
func (w *Work) End() {
	if w.Active() {
		w.permit.release(int(time.Since(w.began)))
	}
}

// Yield is for long work to call often. Once the work has had its time slice, it waits for another
// turn. After an error the work has ended.
func (w *Work) Yield(ctx context.Context) (err error) {
	spent := time.Since(w.began)
	if !w.Active() || spent < timeSlice {
		return nil
	}
	// It joins the line before it lets go, so that its owner's account of time is kept.
	s := w.permit.from
	s.mu.Lock()
	next := s.join(w.owner, 1)
	s.mu.Unlock()
	w.permit.release(int(spent))
	w.permit, err = s.await(ctx, next)
	w.began = time.Now()
	return err
}
