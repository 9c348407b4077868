package targets

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

// measured makes a trial whose rate and latency are both figure.
func measured(scenario string, round int, figure float64) Trial {
	trial := Trial{Scenario: scenario, Round: round}
	trial.DeliveredPerSecond, trial.EndToEndLatency.P50 = figure, figure
	return trial
}

func TestEachRowRunsJustTheTrialsThatItNeeds(t *testing.T) {
	config := DefaultConfig()
	for _, row := range rows() {
		config.Only = []string{row.name}
		var trials []Trial
		for _, s := range config.chosen() {
			if err := config.trial(s, 1).Config.Check(); err != nil {
				t.Errorf("%s: %v", s.name, err)
			}
			trial := measured(s.name, 1, 1)
			trial.CPUMicroseconds, trial.CPUByProcess, trial.PeakRSSBytes, trial.WrittenBytes, trial.StoredBytes = 1, []float64{1}, 1, 1, 1
			trial.DeviceBytes = 1
			trials = append(trials, trial)
		}
		complete := func(trials []Trial) bool {
			return !slices.ContainsFunc(row.comparisons, func(c comparison) bool { _, measured := c.over(trials); return !measured })
		}
		if !complete(trials) {
			t.Errorf("%s lacks a trial", row.name)
		}
		for i, trial := range trials {
			if complete(slices.Delete(slices.Clone(trials), i, i+1)) {
				t.Errorf("%s does not need %s", row.name, trial.Scenario)
			}
		}
	}
	config.Only = []string{"nodes"}
	if err := config.check(); err == nil || !strings.Contains(err.Error(), `--only has "nodes"; choose from node,`) {
		t.Errorf("got %v", err)
	}
}

func TestRatiosAreTakenWithinARound(t *testing.T) {
	report := newReport(DefaultConfig().scenarios(), []Trial{
		measured("relay", 1, 100), measured("node", 1, 90),
		measured("relay", 2, 1000), measured("node", 2, 500),
		measured("relay", 3, 10), measured("node", 3, 8),
		measured("node", 4, 1),
	})
	want := summary.Spread{Median: 0.8, Min: 0.5, Max: 0.9}
	if len(report.Checks) != 1 || report.Checks[0].Figure != want || report.fault() != nil {
		t.Errorf("got %+v, %v; want only %+v", report.Checks, report.fault(), want)
	}
	var plot struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(report.svg()), &plot); err != nil || !slices.Contains(plot.Texts, "0.80") {
		t.Errorf("the plot says %q, %v", plot.Texts, err)
	}
}

func TestMissesAndFaultsFailTheRun(t *testing.T) {
	large, lossy := measured("endpoints", 1, 100), measured("relay", 1, 100)
	large.PeakRSSBytes, lossy.Fault = 1025<<20, "1 lost"
	uneven, wasteful := measured("spread", 1, 100), measured("node", 1, 100)
	uneven.CPUByProcess, wasteful.WrittenBytes = []float64{11, 13, 10}, 3001
	for want, trials := range map[string][]Trial{
		"HTTPS receiver, over one node: 0.79": {measured("node", 1, 100), measured("https", 1, 79)},
		"latency, over the old binary: 5":     {measured("latency-old", 1, 1), measured("latency", 1, 5)},
		"over the idlest's: 1.30":             {uneven},
		"1 KiB: 3001":                         {wasteful},
		"peak RSS, MiB: 1025":                 {large},
		"1 lost":                              {lossy},
	} {
		if err := newReport(DefaultConfig().scenarios(), trials).fault(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestARecordOutlivesItsRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trials.jsonl")
	var want []Trial
	for round := 1; round <= 3; round++ {
		record, err := openRecord(path)
		if err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(record.trials, want) || record.lastRound() != round-1 {
			t.Fatalf("got %+v; want %+v", record.trials, want)
		}
		want = append(want, measured("relay", round, 100))
		if err := record.add(want[round-1]); err != nil {
			t.Fatal(err)
		}
	}
	for _, other := range []string{"notes", `{"name":"settings"}`} {
		if err := os.WriteFile(path, []byte(other), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := openRecord(path); err == nil {
			t.Errorf("%s was taken for a record", other)
		}
	}
}
