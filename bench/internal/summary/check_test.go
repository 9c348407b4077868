package summary

import (
	"math"
	"strings"
	"testing"
)

func TestChecksNameWhatWasMissed(t *testing.T) {
	var checks Checks
	checks.Add("at the floor", 0.7, AtLeast(0.7))
	checks.Add("at the ceiling", 0, AtMost(0))
	checks.Add("unbounded", 1234.5678, Target{})
	if err := checks.Missed(); err != nil {
		t.Fatal(err)
	}
	checks.Add("low", 0.69, AtLeast(0.7))
	checks.Add("high", 1, AtMost(0))
	checks.Add("unknown", math.NaN(), AtLeast(0))
	var table strings.Builder
	checks.WriteText(&table)
	const want = "low: 0.69, and the target is at least 0.7\nhigh: 1, and the target is at most 0\nunknown: NaN"
	if err := checks.Missed(); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Count(table.String(), "MISSED") != 3 {
		t.Errorf("got %v and\n%s", err, &table)
	}
}
