package sched

import (
	"testing"
	"time"
)

func wantLimit(t *testing.T, g *Gate, now time.Time, want Limit, wantWait time.Duration) {
	t.Helper()
	limit, until := g.Check(now)
	if limit != want || until.IsZero() != (wantWait == 0) || wantWait != 0 && until.Sub(now) != wantWait {
		t.Fatalf("limit %d until %v, want %d for %v", limit, until, want, wantWait)
	}
}

func TestGateKeepsToConcurrencyAndToAnIntervalAcrossARestart(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	g := &Gate{Limits: Limits{MaxConcurrency: 1, Interval: time.Minute}}
	g.Resume(now.Add(-time.Second), Streak{})
	wantLimit(t, g, now, RateLimit, 59*time.Second)
	now = now.Add(59 * time.Second)
	wantLimit(t, g, now, NoLimit, 0)
	g.Started(now)
	wantLimit(t, g, now.Add(time.Hour), ConcurrencyLimit, 0)
	g.Withdrawn()
	wantLimit(t, g, now.Add(time.Hour), NoLimit, 0)
}

func TestAnOpenCircuitProbesOneAtATimeAtDoublingGaps(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	g := &Gate{Limits: Limits{BreakerFailures: 2, BreakerSpan: time.Minute}}
	for _, pause := range []time.Duration{0, 0, time.Minute} { // The count alone does not open it.
		now = now.Add(pause)
		wantLimit(t, g, now, NoLimit, 0)
		g.Started(now)
		g.Ended(Failure, now, now)
	}
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
		wantLimit(t, g, now, CircuitOpen, seconds*time.Second)
		now = now.Add(seconds * time.Second)
		wantLimit(t, g, now, NoLimit, 0)
		g.Started(now)
		wantLimit(t, g, now, CircuitOpen, 0)
		g.Ended(Timeout, now, now)
	}
	now = now.Add(-time.Hour) // A clock that is put back must not delay the probe by as much.
	wantLimit(t, g, now, CircuitOpen, time.Minute)
	g.Started(now)
	g.Ended(Success, now, now)
	wantLimit(t, g, now, NoLimit, 0)
}

func TestAnAttemptThatIsNotMadeUsesNoTurnOfTheRateLimit(t *testing.T) {
	now, g := time.Unix(1_800_000_000, 0), Gate{Limits: Limits{RatePerSecond: 1}}
	withdrawn := g.Started(now)
	g.Withdrawn()
	g.Refund(withdrawn)
	if limit, _ := g.Check(now); limit != NoLimit {
		t.Errorf("after a withdrawn attempt the limit is %d", limit)
	}
	first := g.Started(now)
	now = now.Add(time.Second)
	g.Started(now)
	g.Withdrawn()
	g.Refund(first)
	if limit, _ := g.Check(now); limit != RateLimit {
		t.Errorf("withdrawing an older attempt gave back the turn of a newer one")
	}
}
