package gateway

import (
	"slices"
	"testing"
)

func TestMetricsAreReadBySeriesAndMustExist(t *testing.T) {
	const text = "# TYPE copies counter\ncopies{group=\"a b\"} 0\ncopies{group=\"c\"} 3e+00\ncopies_more 9\n"
	for name, want := range map[string][]float64{"copies": {0, 3}, "copies_more": {9}, "bytes": nil} {
		if got, err := parseMetric(text, name); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
	}
}
