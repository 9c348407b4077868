package quantity

import (
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "7d": 7 * day, "1w": 7 * day, "1w 2d": 9 * day, "2 Weeks": 14 * day, "1h30m": 90 * time.Minute, "1.5 hrs": 90 * time.Minute,
		"1,500ms": 1500 * time.Millisecond, "10 min": 10 * time.Minute,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "10", "-1s", "1,5h", "1m 10m", "1s1h", "1 month", "6M", "1M 2s", "5mss", "h", "1h30", "999999w"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
