package record

import (
	"testing"
	"time"
)

func TestAQuantileIsWithinAQuarterOfTheTruth(t *testing.T) {
	for d := time.Microsecond; d < 400*24*time.Hour; d += d/50 + 1 {
		if got := Histogram(nil).With(d).Quantile(0.5); (got - d).Abs() > max(d/4, 100*time.Microsecond) {
			t.Fatalf("%v is shown as %v", d, got)
		}
	}
}

func TestQuantilesOfAddedHistograms(t *testing.T) {
	var fast, slow Activity
	for range 98 {
		fast.AttemptDurations = Histogram(fast.AttemptDurations).With(time.Millisecond)
	}
	slow.AttemptDurations = Histogram(nil).With(time.Second).With(time.Minute)
	fast.Add(&slow)
	for q, want := range map[float64]time.Duration{0: time.Millisecond, 0.98: time.Millisecond, 0.99: time.Second, 1: time.Minute} {
		if got := Histogram(fast.AttemptDurations).Quantile(q); (got - want).Abs() > want/4 {
			t.Errorf("quantile %v is %v, want about %v", q, got, want)
		}
	}
}
