package targets

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

// Report is the verdict on all the trials.
type Report struct {
	Checks summary.Checks `json:"checks"`
	Trials []Trial        `json:"trials"`

	scenarios []scenario
}

func newReport(scenarios []scenario, trials []Trial) *Report {
	r := &Report{Trials: trials, scenarios: scenarios}
	for _, s := range scenarios {
		if ratio, measured := r.ratio(s); measured {
			r.Checks = append(r.Checks, s.target.Judge(s.title+", over "+s.baseline, ratio))
		}
		if trials := r.of(s.name); s.mostMebibytes > 0 && len(trials) > 0 {
			r.Checks.Add(s.title+", highest peak RSS, MiB", summary.Of(trials, peakMebibytes).Max, summary.AtMost(s.mostMebibytes))
		}
	}
	return r
}

func peakMebibytes(t Trial) float64 { return float64(t.PeakRSSBytes) / summary.Mebibyte }

func (r *Report) of(scenario string) []Trial {
	return slices.DeleteFunc(slices.Clone(r.Trials), func(t Trial) bool { return t.Scenario != scenario })
}

// ratio compares a scenario with its baseline, in each round that has a figure for both.
func (r *Report) ratio(s scenario) (ratio summary.Spread, measured bool) {
	var ratios []float64
	for _, trial := range r.of(s.name) {
		for _, baseline := range r.of(s.baseline) {
			if ratio := summary.Ratio(s.figure(trial.Outcome), s.figure(baseline.Outcome)); baseline.Round == trial.Round && ratio > 0 {
				ratios = append(ratios, ratio)
			}
		}
	}
	return summary.Of(ratios, func(ratio float64) float64 { return ratio }), len(ratios) > 0
}

func (r *Report) fault() (err error) {
	for _, trial := range r.Trials {
		if trial.Fault != "" {
			err = errors.Join(err, errors.New(trial.Fault))
		}
	}
	return errors.Join(err, r.Checks.Missed())
}

// WriteText writes each scenario's own figures, and then the ratios beside their targets.
func (r *Report) WriteText(w io.Writer) {
	fmt.Fprintln(w, "Figures are medians of the rounds (least to most); counts are sums.")
	var rows, splits [][]string
	for _, s := range r.scenarios {
		trials := r.of(s.name)
		if len(trials) == 0 {
			continue
		}
		rows = append(rows, figures(s.name, trials))
		if trials = slices.DeleteFunc(trials, func(t Trial) bool { return t.LeaderCPU == 0 }); len(trials) > 0 {
			splits = append(splits, []string{
				s.name,
				summary.Of(trials, func(t Trial) float64 { return t.LeaderCPU }).Text(0),
				summary.Of(trials, func(t Trial) float64 { return t.FollowerCPU }).Text(0),
			})
		}
	}
	summary.WriteTable(w, []string{
		"Scenario", "Rounds", "Window, s", "Delivered a second", "End to end p50, ms", "CPU, µs", "Peak RSS, MiB", "Refused", "Lost", "Duplicated",
	}, rows)
	if len(splits) > 0 {
		summary.WriteTable(w, []string{"CPU per delivery, µs", "Leader", "Each follower"}, splits)
	}
	r.Checks.WriteText(w)
}

func figures(name string, trials []Trial) []string {
	var refused, lost, duplicated int64
	for _, t := range trials {
		refused, lost, duplicated = refused+t.Refused, lost+t.Lost, duplicated+t.Duplicated
	}
	return []string{
		name, strconv.Itoa(len(trials)),
		summary.Of(trials, func(t Trial) float64 { return t.WindowSeconds }).Text(0),
		summary.Of(trials, func(t Trial) float64 { return t.DeliveredPerSecond }).Text(0),
		summary.Of(trials, func(t Trial) float64 { return t.EndToEndLatency.P50 }).Text(2),
		summary.Of(trials, func(t Trial) float64 { return t.CPUMicroseconds }).Text(0),
		summary.Of(trials, peakMebibytes).Text(0),
		strconv.FormatInt(refused, 10), strconv.FormatInt(lost, 10), strconv.FormatInt(duplicated, 10),
	}
}
