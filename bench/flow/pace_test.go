package flow

import (
	"testing"
	"time"
)

func TestPaceGoalsCatchTheWrongRateAndBursts(t *testing.T) {
	for name, test := range map[string]struct {
		burst  int
		period time.Duration
		missed bool
	}{
		"even":     {1, 10100 * time.Microsecond, false},
		"too fast": {1, 9900 * time.Microsecond, true},
		"too slow": {1, 11 * time.Millisecond, true},
		"in pairs": {2, 20400 * time.Microsecond, true},
	} {
		var arrivals []time.Duration
		for i := range 1000 {
			arrivals = append(arrivals, time.Duration(i/test.burst)*test.period)
		}
		figures := paceFigures([]pace{paceOf(arrivals)})
		if (figures.Missed() != nil) != test.missed {
			t.Errorf("%s: got %+v; want a miss: %t", name, figures, test.missed)
		}
	}
}
