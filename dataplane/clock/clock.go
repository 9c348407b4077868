// Package clock lets tests replace time, so that hours of retries take
// milliseconds. It is not for use outside Hookwheel.
package clock

import (
	"context"
	"time"
)

// Clock tells the time and sets alarms.
type Clock interface {
	Now() time.Time
	// Alarm calls ring in its own goroutine once at has come, unless stop is
	// called first. The time is absolute, so that a clock which jumps between
	// reading it and setting the alarm cannot make the alarm late.
	Alarm(at time.Time, ring func()) (stop func())
}

// System is the machine's clock.
type System struct{}

// Now returns the current time.
func (System) Now() time.Time { return time.Now() }

// Alarm implements Clock.
func (System) Alarm(at time.Time, ring func()) (stop func()) {
	timer := time.AfterFunc(time.Until(at), ring)
	return func() { timer.Stop() }
}

// SleepUntil waits until at has come on c, and reports false if ctx ends first.
func SleepUntil(ctx context.Context, c Clock, at time.Time) bool {
	rung := make(chan struct{})
	defer c.Alarm(at, func() { close(rung) })()
	select {
	case <-rung:
		return true
	case <-ctx.Done():
		return false
	}
}

// Sleep waits for d on the machine's clock, which paces real work whatever Clock
// a test sets. It reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	return SleepUntil(ctx, System{}, time.Now().Add(d))
}
