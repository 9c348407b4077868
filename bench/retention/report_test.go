package retention

import (
	"encoding/xml"
	"strings"
	"testing"
)

func TestOnlyALevelRunPasses(t *testing.T) {
	for name, c := range map[string]struct {
		disk, rate func(seconds float64) float64
		level      bool
	}{
		"level":   {func(s float64) float64 { return min(s, 30) }, func(float64) float64 { return 2000 }, true},
		"growing": {func(s float64) float64 { return s }, func(float64) float64 { return 2000 }, false},
		"slowing": {func(float64) float64 { return 30 }, func(s float64) float64 { return 2000 - 10*s }, false},
	} {
		report := &Report{Config: DefaultConfig()}
		for seconds := 1.0; seconds <= samples; seconds++ {
			report.Samples = append(report.Samples, Sample{Seconds: seconds, DiskMB: c.disk(seconds), PerSecond: c.rate(seconds)})
		}
		report.summarize()
		if err := report.fault(); (err == nil) != c.level {
			t.Errorf("%s: the verdict is %v", name, err)
		}
		var plot struct {
			Lines []struct {
				Points string `xml:"points,attr"`
			} `xml:"polyline"`
		}
		if err := xml.Unmarshal([]byte(report.svg()), &plot); err != nil || len(plot.Lines) != 2 || len(strings.Fields(plot.Lines[0].Points)) != samples {
			t.Errorf("%s: the plot is %+v, %v", name, plot, err)
		}
	}
}
