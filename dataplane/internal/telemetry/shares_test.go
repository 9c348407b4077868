package telemetry

import (
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

func TestOnlyALastingWaitOrARefusalIsAShortageAndItIsLoggedOnceAMinute(t *testing.T) {
	var shares Shares
	var status sched.Status
	shares.Add("slots", func() sched.Status { return status })
	now := time.Now().Add(-2 * shortFor)
	for i, step := range []struct {
		after    time.Duration
		waiting  int
		refused  uint64
		warnings int
	}{
		{0, 5, 0, 0}, {0, 5, 0, 0}, {0, 0, 0, 0}, {0, 5, 0, 0}, {0, 5, 0, 0},
		{0, 5, 0, 1}, {time.Second, 5, 1, 0}, {shortFor, 0, 1, 0}, {shortFor / 2, 0, 2, 1},
	} {
		if len(shares.Shortages()) > 0 {
			t.Errorf("step %d: an old shortage is still reported", i)
		}
		now, status = now.Add(step.after), sched.Status{Waiting: step.waiting, Refused: step.refused}
		if warnings := shares.sample(now); len(warnings) != step.warnings {
			t.Errorf("step %d: %d warnings, want %d", i, len(warnings), step.warnings)
		}
	}
	if recent := shares.Shortages(); len(recent) != 1 || recent[0].Share != "slots" {
		t.Errorf("the shortages are %v", recent)
	}
}
