package fair

import (
	"context"
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

const (
	// timeSlice is how long work goes on before Yield lets others have a turn.
	timeSlice = 2 * time.Millisecond
	// A background worker on a busy node rests for restFactor times as long as it has worked, up to longestRest.
	restFactor  = 15
	longestRest = 200 * time.Millisecond
)

// Workers bounds how many goroutines do some costly kind of work at once. Owners get equal time.
type Workers struct {
	semaphore *Semaphore
	// isBusy is nil unless they are background workers.
	isBusy func() bool
}

// NewWorkers returns room for that many goroutines.
func NewWorkers(count int) *Workers { return &Workers{semaphore: NewSemaphore(count)} }

// NewBackgroundWorkers returns workers that rest for most of the time while other goroutines wait for a
// processor. Go has no priorities, so work that never blocks would delay each step of every event.
func NewBackgroundWorkers(count int) *Workers {
	return &Workers{NewSemaphore(count), processorsAreBusy}
}

// Work is one goroutine's turn. The zero value is one that has ended.
type Work struct {
	workers *Workers
	permit  Permit
	owner   sched.Owner
	began   time.Time
}

// Begin waits for an owner's turn until ctx ends. The work must be ended.
func (w *Workers) Begin(ctx context.Context, owner sched.Owner) (Work, error) {
	permit, err := w.semaphore.Acquire(ctx, owner, 1)
	return Work{w, permit, owner, time.Now()}, err
}

// Pace waits for an owner's turn, and counts it as work of about the given length. It is for work that
// is mixed with waiting, which would keep a worker for too long.
func (w *Workers) Pace(ctx context.Context, owner sched.Owner, length time.Duration) {
	if work, err := w.Begin(ctx, owner); err == nil {
		work.release(length)
	}
}

// Status describes the workers to an operator.
func (w *Workers) Status() sched.Status { return w.semaphore.Status() }

// Active reports whether the work has begun and not ended.
func (w *Work) Active() bool { return w.permit.from != nil }

// End charges the work's time to its owner, and lets the next begin. It does nothing if the work has ended.
func (w *Work) End() {
	if w.Active() {
		w.release(time.Since(w.began))
	}
}

func (w *Work) release(spent time.Duration) {
	permit := w.permit
	w.permit = Permit{}
	if isBusy := w.workers.isBusy; isBusy == nil || spent < timeSlice/4 || !isBusy() {
		permit.release(int(spent))
		return
	}
	time.AfterFunc(min(restFactor*spent, longestRest), func() { permit.release(int(spent)) })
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
	w.release(spent)
	w.permit, err = s.await(ctx, next)
	w.began = time.Now()
	return err
}
