package summary

import "testing"

func TestSpread(t *testing.T) {
	for want, rounds := range map[string][]float64{"0.0": nil, "2.0": {2}, "3.0 (1.0 to 9.0)": {9, 1, 3}, "2.5 (1.0 to 9.0)": {3, 9, 1, 2}} {
		if got := Of(rounds, func(value float64) float64 { return value }).Text(1); got != want {
			t.Errorf("%v gave %q; want %q", rounds, got, want)
		}
	}
}
