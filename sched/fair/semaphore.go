// Package fair lets goroutines wait for their turn in a [sched.Shares]. It is not for use outside Hookwheel.
package fair

import (
	"context"
	"sync"

	"github.com/hookwheel/hookwheel/sched"
)

// Semaphore is a weighted semaphore that is fair among owners. It is safe for concurrent use.
type Semaphore struct {
	mu      sync.Mutex
	shares  sched.Shares[*waiter]
	refused uint64
}

type waiter struct {
	ticket  sched.Ticket[*waiter]
	owner   sched.Owner
	amount  int
	grant   sched.Grant[*waiter]
	granted chan struct{}
}

// Permit is an amount that was taken from a Semaphore. The zero value is one that has been released.
// Only one copy of it may be released.
type Permit struct {
	from  *Semaphore
	grant sched.Grant[*waiter]
}

// NewSemaphore returns a semaphore of which nothing is taken.
func NewSemaphore(capacity int) *Semaphore {
	return &Semaphore{shares: sched.Shares[*waiter]{Capacity: capacity}}
}

// TryAcquire takes an amount if that needs no wait.
func (s *Semaphore) TryAcquire(owner sched.Owner, amount int) (Permit, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.shares.Admits(owner, amount) {
		return Permit{}, false
	}
	if s.shares.Waiting() == 0 {
		return Permit{s, s.shares.Take(owner, amount)}, true
	}
	w := s.join(owner, amount) // Only the line can tell whether this would overtake someone unfairly.
	if s.serve(); w.ticket.Waiting() {
		w.ticket.Leave()
		return Permit{}, false
	}
	return Permit{s, w.grant}, true
}

// Acquire takes an amount, and waits for room until ctx ends. Giving up counts as a refusal.
func (s *Semaphore) Acquire(ctx context.Context, owner sched.Owner, amount int) (Permit, error) {
	if permit, taken := s.TryAcquire(owner, amount); taken {
		return permit, nil
	}
	s.mu.Lock()
	w := s.join(owner, amount)
	s.serve()
	s.mu.Unlock()
	return s.await(ctx, w)
}

func (s *Semaphore) join(owner sched.Owner, amount int) *waiter {
	w := &waiter{owner: owner, amount: amount, granted: make(chan struct{})}
	w.ticket.Value = w
	s.shares.Join(&w.ticket, owner, amount)
	return w
}

func (s *Semaphore) await(ctx context.Context, w *waiter) (Permit, error) {
	select {
	case <-w.granted:
		return Permit{s, w.grant}, nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused++
	w.ticket.Leave()
	w.grant.Release() // It may have been granted meanwhile.
	s.serve()
	return Permit{}, ctx.Err()
}

func (s *Semaphore) serve() {
	for w, grant, found := s.shares.Next(); found; w, grant, found = s.shares.Next() {
		w.grant = grant
		close(w.granted)
	}
}

// Neediest returns the waiting owner who uses the least, and the amount that it waits for.
func (s *Semaphore) Neediest() (owner sched.Owner, amount int, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w, found := s.shares.Neediest(); found {
		return w.owner, w.amount, true
	}
	return owner, 0, false
}

// Compare is [sched.Shares.Compare].
func (s *Semaphore) Compare(a, b sched.Owner) (usedByA, usedByB int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shares.Compare(a, b)
}

// CountRefusal adds one to the refusals that Status reports.
func (s *Semaphore) CountRefusal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused++
}

// Status describes the semaphore to an operator.
func (s *Semaphore) Status() sched.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.shares.Status()
	status.Refused = s.refused
	return status
}

// Release gives the amount back, unless that has been done.
func (p *Permit) Release() { p.release(0) }

func (p *Permit) release(cost int) {
	s := p.from
	if s == nil {
		return
	}
	p.from = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	if cost > 0 {
		p.grant.Charge(cost)
	}
	p.grant.Release()
	s.serve()
}
