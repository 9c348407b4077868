// Package wake lets any goroutine tell a waiting one that there may be something new to do.
package wake

// Signal remembers at most one wake-up, so a sender never blocks and none is missed.
// The waiting goroutine receives from it, and then looks at the state for itself.
type Signal chan struct{}

// New returns a signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send wakes the waiting goroutine, now or when it next waits.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
