package sched

import "time"

const (
	// lateness is how late a start may be and still count as on time. It covers
	// the wheel's tick and the wake-up, and it bounds what can be caught up.
	lateness = 5 * time.Millisecond

	longestGap = 100 * 365 * 24 * time.Hour
)

// Pacer spaces starts evenly under a rate limit and a least interval. The
// limits are passed on each call, so a change to them applies at once; zero
// means none. The zero value is ready.
type Pacer struct {
	planned time.Time // when the last start should have been
	started time.Time // when it was
}

// Next returns the earliest time of the next start.
func (p *Pacer) Next(perSecond float64, interval time.Duration) time.Time {
	var next time.Time
	if perSecond > 0 {
		next = p.planned.Add(gap(perSecond))
	}
	if rested := p.started.Add(interval); interval > 0 && rested.After(next) {
		return rested
	}
	return next
}

// Started records a start. One that is a little late keeps to the plan, so the
// rate is met; after a longer silence the plan starts afresh, so idleness earns
// no burst.
func (p *Pacer) Started(now time.Time, perSecond float64, interval time.Duration) {
	// Drop the monotonic reading: the wheel goes by the wall clock, and after a
	// jump the two must still agree on what is due.
	now = now.Round(0)
	planned := p.Next(perSecond, interval)
	if late := now.Sub(planned); late < 0 || late > lateness {
		planned = now
	}
	p.planned, p.started = planned, now
}

// Rewind makes the last start no later than now. Called before Next, it keeps
// a clock that stepped back from stalling the pacer for the length of the step.
func (p *Pacer) Rewind(now time.Time) {
	if p.started.After(now) {
		p.planned, p.started = now.Round(0), now.Round(0)
	}
}

// gap spreads a second's starts over a second plus the allowed lateness, so
// that no second holds too many even if its first start was late.
func gap(perSecond float64) time.Duration {
	return time.Duration(min(float64(time.Second+lateness)/perSecond, float64(longestGap))) + 1
}

// Delayed says that the last start took effect only now, which an interval then counts from.
func (p *Pacer) Delayed(now time.Time) { p.started = now.Round(0) }
