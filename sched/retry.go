package sched

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Preset is a named retry policy, from which a policy takes what it leaves unset.
type Preset uint8

// The presets.
const (
	// Exponential makes 8 attempts. The delay doubles from 30 s, is randomised
	// to between half and all of that, and is then capped at 6 h.
	Exponential Preset = iota + 1
	// Ladder makes 10 attempts, 1, 1, 2, 5, 10, 20, 20, 60 and 60 minutes apart.
	Ladder
	// Extended is Exponential with 20 attempts.
	Extended
)

// The limits of a retry policy.
const (
	MaxAttempts     = 100
	MinInitialDelay = time.Millisecond
	MaxDelay        = 24 * time.Hour
)

const (
	exponentialCap = 6 * time.Hour
	minStopStatus  = 300
	maxStopStatus  = 599
)

// RetryOptions describes a retry policy. Nil and empty fields are unset.
type RetryOptions struct {
	Preset      Preset
	MaxAttempts *int
	// InitialDelay replaces the preset's first delay; the others scale with it.
	InitialDelay *time.Duration
	// Schedule replaces all delays, and has no jitter. Without MaxAttempts it
	// allows one attempt more than it has delays; with it, the last repeats.
	Schedule     []time.Duration
	StopStatuses []int
}

// PolicyError says which field of a retry policy is wrong, by its API name.
type PolicyError struct {
	Field   string
	Problem string
}

func (e *PolicyError) Error() string { return e.Field + ": " + e.Problem }

// RetryPolicy says how often and when a failed delivery is tried again.
type RetryPolicy struct {
	preset       Preset
	attempts     int
	timeout      time.Duration
	initialDelay time.Duration
	schedule     []time.Duration // nil if the delay doubles
	stopStatuses []int
}

// NewRetryPolicy checks the options and fills in what they leave unset. Its
// errors are of type [*PolicyError].
func NewRetryPolicy(o RetryOptions) (*RetryPolicy, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	p := o.Preset.Policy()
	switch {
	case len(o.Schedule) > 0:
		p.schedule, p.initialDelay = slices.Clone(o.Schedule), o.Schedule[0]
		p.attempts = len(o.Schedule) + 1
	case o.InitialDelay != nil:
		for i, delay := range p.schedule {
			p.schedule[i] = min(*o.InitialDelay*(delay/p.initialDelay), MaxDelay)
		}
		p.initialDelay = *o.InitialDelay
	}
	if o.MaxAttempts != nil {
		p.attempts = *o.MaxAttempts
	}
	p.stopStatuses = slices.Compact(slices.Sorted(slices.Values(o.StopStatuses)))
	return p, nil
}

// Policy returns the preset with nothing changed.
func (preset Preset) Policy() *RetryPolicy {
	p := &RetryPolicy{preset: preset, attempts: 8, timeout: 10 * time.Second, initialDelay: 30 * time.Second}
	switch preset {
	case Extended:
		p.attempts = 20
	case Ladder:
		const m = time.Minute
		p.attempts, p.timeout, p.initialDelay = 10, 30*time.Second, m
		p.schedule = []time.Duration{m, m, 2 * m, 5 * m, 10 * m, 20 * m, 20 * m, 60 * m, 60 * m}
	}
	return p
}

func (o RetryOptions) check() error {
	refuse := func(field, problem string) error { return &PolicyError{Field: field, Problem: problem} }
	switch {
	case o.Preset < Exponential || o.Preset > Extended:
		return refuse("preset", "must be exponential, ladder or extended")
	case o.MaxAttempts != nil && (*o.MaxAttempts < 1 || *o.MaxAttempts > MaxAttempts):
		return refuse("max_attempts", fmt.Sprintf("must be from 1 to %d, not %d", MaxAttempts, *o.MaxAttempts))
	case o.InitialDelay != nil && len(o.Schedule) > 0:
		return refuse("initial_delay", "cannot be combined with schedule, whose first entry is the initial delay")
	case o.InitialDelay != nil && (*o.InitialDelay < MinInitialDelay || *o.InitialDelay > MaxDelay):
		return refuse("initial_delay", fmt.Sprintf("must be from 1ms to 24h, not %s", *o.InitialDelay))
	case len(o.Schedule) >= MaxAttempts:
		return refuse("schedule", fmt.Sprintf("may have at most %d delays (%d attempts), not %d", MaxAttempts-1, MaxAttempts, len(o.Schedule)))
	}
	for i, delay := range o.Schedule {
		if delay < 0 || delay > MaxDelay {
			return refuse(fmt.Sprintf("schedule[%d]", i), fmt.Sprintf("must be from 0s to 24h, not %s", delay))
		}
	}
	for i, status := range o.StopStatuses {
		if status < minStopStatus || status > maxStopStatus {
			return refuse(fmt.Sprintf("stop_statuses[%d]", i), fmt.Sprintf("must be an HTTP status from %d to %d, not %d", minStopStatus, maxStopStatus, status))
		}
	}
	return nil
}

// Preset returns the preset that the policy builds on.
func (p *RetryPolicy) Preset() Preset { return p.preset }

// MaxAttempts returns the number of attempts, the first included.
func (p *RetryPolicy) MaxAttempts() int { return p.attempts }

// Timeout returns the preset's time limit for one attempt.
func (p *RetryPolicy) Timeout() time.Duration { return p.timeout }

// InitialDelay returns the delay before the first retry, without jitter.
func (p *RetryPolicy) InitialDelay() time.Duration { return p.initialDelay }

// Schedule returns the fixed delays, or nil if the delay doubles.
func (p *RetryPolicy) Schedule() []time.Duration { return slices.Clone(p.schedule) }

// StopStatuses returns the statuses that end a delivery at once, in order.
func (p *RetryPolicy) StopStatuses() []int { return slices.Clone(p.stopStatuses) }

// Stops reports whether status is one of the policy's stop statuses.
func (p *RetryPolicy) Stops(status int) bool { return slices.Contains(p.stopStatuses, status) }

// Delay returns the wait after attempt number failedAttempt, counted from 1.
// retryAfter is the recipient's hint, or 0; it can lengthen the wait, up to
// [MaxRetryAfter]. random, from 0 to 1, picks the jitter.
func (p *RetryPolicy) Delay(failedAttempt int, retryAfter time.Duration, random float64) time.Duration {
	return max(p.backoff(max(failedAttempt, 1), random), min(retryAfter, MaxRetryAfter))
}

func (p *RetryPolicy) backoff(retry int, random float64) time.Duration {
	if p.schedule != nil {
		return p.schedule[min(retry, len(p.schedule))-1]
	}
	doubled := math.Ldexp(float64(p.initialDelay), retry-1)
	// The cap must not cut an initial delay that was asked for.
	return time.Duration(min(doubled*(1+random)/2, float64(max(exponentialCap, p.initialDelay))))
}

// Span returns how long the policy keeps trying: the sum of its delays, with
// the least and the most jitter.
func (p *RetryPolicy) Span() (least, most time.Duration) {
	for retry := 1; retry < p.attempts; retry++ {
		least += p.backoff(retry, 0)
		most += p.backoff(retry, 1)
	}
	return least, most
}
