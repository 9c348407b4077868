// Package clock gives a node its time. A Guard keeps a wrong system clock from
// doing lasting harm, and a Manual lets tests run hours of retries in
// milliseconds. The package is not for use outside Hookwheel.
package clock

import (
	"context"
	"time"

	"github.com/hookwheel/hookwheel/sched/wake"
)

// MaxSkew is how far two clocks may differ and still agree. It is also the largest
// step of the system clock that is believed at once.
const MaxSkew = 30 * time.Second

// Clock tells the time and sets alarms.
type Clock interface {
	Now() time.Time
	// Confirmed is what Now would be without the steps of the clock that may yet
	// turn out to be mistakes. It usually equals Now.
	Confirmed() time.Time
	// Alarm calls ring in its own goroutine once at has come, unless stop is
	// called first. If the clock steps, it rings at once, so that the caller can
	// work out its time again.
	Alarm(at time.Time, ring func()) (stop func())
}

// Earliest returns a time that has come even if the clock's last step was a mistake. Use it for
// anything that cannot be undone, such as removing expired data.
func Earliest(c Clock) time.Time {
	now, confirmed := c.Now(), c.Confirmed()
	if confirmed.Before(now) {
		return confirmed
	}
	return now
}

// Latest returns shown, a time that was just read from the clock, unless the clock has been set
// back and that is not confirmed. It then returns the confirmed time. A deadline must count from
// Latest, or it would pass as soon as the clock is corrected.
func Latest(c Clock, shown time.Time) time.Time {
	if confirmed := c.Confirmed(); confirmed.Sub(shown) > MaxSkew {
		return confirmed
	}
	return shown
}

// System is the machine's clock, with no checks.
type System struct{}

// Now returns the current time.
func (System) Now() time.Time { return time.Now() }

// Confirmed implements Clock.
func (System) Confirmed() time.Time { return time.Now() }

// Alarm implements Clock.
func (System) Alarm(at time.Time, ring func()) (stop func()) {
	timer := time.AfterFunc(time.Until(at), ring)
	return func() { timer.Stop() }
}

// SleepUntil waits until at has come on c, and reports false if ctx ends first.
func SleepUntil(ctx context.Context, c Clock, at time.Time) bool {
	for {
		rung := make(chan struct{})
		stop := c.Alarm(at, func() { close(rung) })
		select {
		case <-rung:
			if !c.Now().Before(at) {
				return true
			}
		case <-ctx.Done():
			stop()
			return false
		}
	}
}

// Sleep waits for d on the machine's clock, so a test's Manual clock does not affect it. It reports
// false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	return SleepUntil(ctx, System{}, time.Now().Add(d))
}

// Wait returns when signal is sent, when ctx ends, or when at has come on c. A zero
// time never comes. It may return early, so the caller must work out what is due.
func Wait(ctx context.Context, c Clock, signal wake.Signal, at time.Time) {
	if !at.IsZero() {
		defer c.Alarm(at, signal.Send)()
	}
	select {
	case <-signal:
	case <-ctx.Done():
	}
}
