package sched

import "time"

// The gaps between probes of a recipient that is down double from the first to the last.
const (
	firstProbeGap = time.Second
	lastProbeGap  = time.Minute
)

// Limits are what a recipient's owner has set. Zero means no limit.
type Limits struct {
	// MaxConcurrency replaces the concurrency that a Window would find.
	MaxConcurrency int
	RatePerSecond  float64
	Interval       time.Duration
	// The circuit opens after BreakerFailures failures in a row that span at least BreakerSpan.
	BreakerFailures int
	BreakerSpan     time.Duration
}

// Limit says which limit keeps an attempt from starting.
type Limit uint8

// The limits, in the order in which a Gate checks them.
const (
	NoLimit Limit = iota
	CircuitOpen
	ConcurrencyLimit
	RateLimit
)

// Feedback is what a finished attempt shows about its recipient.
type Feedback uint8

// Overload and Timeout are the failures that lower the concurrency.
const (
	Success Feedback = iota
	Failure
	Overload
	Timeout
)

// Streak is a run of failed attempts, from the start of the first to the end of the last.
type Streak struct {
	Failures    int
	First, Last time.Time
}

// Gate decides when one recipient's next attempt may start, by its limits and its circuit
// breaker. The zero value is ready. It is not safe for concurrent use.
type Gate struct {
	// Limits may be changed at any time.
	Limits Limits

	running int
	window  Window
	pacer   Pacer
	streak  Streak
	// lastFailure is like streak.Last, but follows a clock that is put back.
	lastFailure time.Time
	// probes counts the attempts since the circuit opened.
	probes int
	// starts counts all attempts. The other two are as they were before the last one started.
	starts       uint64
	pacerBefore  Pacer
	probesBefore int
}

// Resume gives a new gate what an earlier process knew, so that a long interval or
// an open circuit outlasts a restart. lastStart is zero if there was no attempt.
func (g *Gate) Resume(lastStart time.Time, streak Streak) {
	g.streak, g.lastFailure = streak, streak.Last
	if !lastStart.IsZero() {
		g.pacer.Started(lastStart, 0, 0)
	}
}

// Running returns how many attempts are under way.
func (g *Gate) Running() int { return g.running }

// Concurrency returns how many attempts may be under way at once.
func (g *Gate) Concurrency() int {
	if g.Limits.MaxConcurrency > 0 {
		return g.Limits.MaxConcurrency
	}
	return g.window.Limit()
}

// Check returns which limit keeps an attempt from starting, and until when.
// The time is zero if another attempt must end first.
func (g *Gate) Check(now time.Time) (Limit, time.Time) {
	if g.circuitOpen() {
		if g.running > 0 {
			return CircuitOpen, time.Time{}
		}
		if g.lastFailure.After(now) {
			g.lastFailure = now
		}
		const doublings = 6
		if probe := g.lastFailure.Add(min(firstProbeGap<<min(g.probes, doublings), lastProbeGap)); now.Before(probe) {
			return CircuitOpen, probe
		}
	}
	if g.running >= g.Concurrency() {
		return ConcurrencyLimit, time.Time{}
	}
	if g.Limits.RatePerSecond > 0 || g.Limits.Interval > 0 {
		g.pacer.Rewind(now)
		if next := g.pacer.Next(g.Limits.RatePerSecond, g.Limits.Interval); now.Before(next) {
			return RateLimit, next
		}
	}
	return NoLimit, time.Time{}
}

func (g *Gate) circuitOpen() bool {
	return g.Limits.BreakerFailures > 0 && g.streak.Failures >= g.Limits.BreakerFailures && g.streak.Last.Sub(g.streak.First) >= g.Limits.BreakerSpan
}

// Started counts an attempt as under way, and returns its number for Refund.
func (g *Gate) Started(now time.Time) (start uint64) {
	g.running++
	g.starts, g.pacerBefore, g.probesBefore = g.starts+1, g.pacer, g.probes
	if g.circuitOpen() {
		g.probes++
	}
	g.pacer.Started(now, g.Limits.RatePerSecond, g.Limits.Interval)
	return g.starts
}

// Delayed says that the last attempt to start is only now being sent, which an interval then counts from.
func (g *Gate) Delayed(now time.Time) { g.pacer.Delayed(now) }

// Withdrawn ends an attempt that was started but not made.
func (g *Gate) Withdrawn() { g.running-- }

// Refund lets the next attempt have the turn of one that was withdrawn, unless another has started since.
func (g *Gate) Refund(start uint64) {
	if start == g.starts {
		g.pacer, g.probes = g.pacerBefore, min(g.probes, g.probesBefore)
	}
}

// Ended learns from an attempt that was made.
func (g *Gate) Ended(feedback Feedback, start, end time.Time) {
	g.window.Ended(feedback, g.running >= g.window.Limit())
	g.running--
	if feedback == Success {
		g.streak, g.probes = Streak{}, 0
		return
	}
	// A stored streak has whole milliseconds, and this one must agree with it.
	g.lastFailure = end.Truncate(time.Millisecond)
	if g.streak.Failures++; g.streak.Failures == 1 {
		g.streak.First = start.Truncate(time.Millisecond)
	}
	if g.lastFailure.After(g.streak.Last) {
		g.streak.Last = g.lastFailure
	}
}
