package sched

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// pace returns the starts of an endless backlog over ten seconds, when
// wake-ups come on millisecond ticks and late.
func pace(perSecond float64, interval time.Duration, late func() time.Duration) []time.Time {
	var pacer Pacer
	var starts []time.Time
	for now := epoch(); now.Sub(epoch()) < 10*time.Second; now = roundUp(pacer.Next(perSecond, interval)).Add(late()) {
		for !pacer.Next(perSecond, interval).After(now) {
			pacer.Started(now, perSecond, interval)
			starts = append(starts, now)
		}
	}
	return starts
}

func aMillisecond() time.Duration { return time.Millisecond }

func TestPacerReachesItsRateAndNeverExceedsIt(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	varying := func() time.Duration { return time.Duration(random.Int64N(int64(4 * time.Millisecond))) }
	for _, rate := range []int{1, 7, 100, 999, 3000, 8000} {
		for _, late := range []func() time.Duration{aMillisecond, varying} {
			starts := pace(float64(rate), 0, late)
			if got := float64(len(starts)) / 10; got < 0.99*float64(rate) {
				t.Errorf("a limit of %d gives %.1f a second", rate, got)
			}
			for n := rate; n < len(starts); n++ {
				if span := starts[n].Sub(starts[n-rate]); span < time.Second {
					t.Fatalf("a limit of %d let %d start within %s", rate, rate+1, span)
				}
			}
		}
	}
}

func TestPacerSpacesEvenly(t *testing.T) {
	starts := pace(100, 0, aMillisecond)
	for n := 1; n < len(starts); n++ {
		if gap := starts[n].Sub(starts[n-1]); gap < 10*time.Millisecond || gap > 12*time.Millisecond {
			t.Fatalf("start %d came %s after the last", n, gap)
		}
	}
}

func TestIntervalIsStrict(t *testing.T) {
	const interval = 20 * time.Millisecond
	random := rand.New(rand.NewPCG(5, 5))
	for _, rate := range []float64{0, 49, 1000} {
		starts := pace(rate, interval, func() time.Duration { return time.Duration(random.IntN(3)) * time.Millisecond })
		if len(starts) < 450 {
			t.Errorf("rate %v: only %d starts in ten seconds", rate, len(starts))
		}
		for n := 1; n < len(starts); n++ {
			if gap := starts[n].Sub(starts[n-1]); gap < interval {
				t.Fatalf("rate %v: a gap of %s", rate, gap)
			}
		}
	}
}

func TestIdlenessEarnsNoBurst(t *testing.T) {
	for _, idle := range []time.Duration{30 * time.Millisecond, time.Hour} {
		var pacer Pacer
		pacer.Started(epoch(), 100, 0)
		pacer.Started(epoch().Add(idle), 100, 0)
		if wait := pacer.Next(100, 0).Sub(epoch().Add(idle)); wait < 10*time.Millisecond {
			t.Errorf("after %s of silence the second start waits only %s", idle, wait)
		}
	}
}

func TestPacerFollowsChangedLimitsAndClocks(t *testing.T) {
	var pacer Pacer
	if next := pacer.Next(math.SmallestNonzeroFloat64, time.Hour); next.After(epoch()) {
		t.Errorf("the first start waits until %s", next)
	}
	pacer.Started(epoch(), math.SmallestNonzeroFloat64, 0)
	if wait := pacer.Next(math.SmallestNonzeroFloat64, 0).Sub(epoch()); wait < year {
		t.Errorf("a tiny rate waits only %s", wait)
	}
	if next := pacer.Next(0, 0); !next.IsZero() {
		t.Errorf("with the limit lifted a start waits until %s", next)
	}
	earlier := epoch().Add(-time.Hour)
	pacer.Rewind(earlier)
	if wait := pacer.Next(10, time.Second).Sub(earlier); wait != time.Second {
		t.Errorf("after the clock stepped back the wait is %s", wait)
	}
}
