package targets

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/load"
)

// Report is the verdict on all the trials.
type Report struct {
	Checks summary.Checks `json:"checks"`
	Trials []Trial        `json:"trials"`

	scenarios []scenario
}

func newReport(scenarios []scenario, trials []Trial) *Report {
	r := &Report{Trials: trials, scenarios: scenarios}
	for _, c := range allComparisons() {
		if figure, measured := c.over(trials); measured {
			r.Checks = append(r.Checks, c.target.Judge(c.title, figure))
		}
	}
	return r
}

func (r *Report) fault() (err error) {
	for _, trial := range r.Trials {
		if trial.Fault != "" {
			err = errors.Join(err, errors.New(trial.Fault))
		}
	}
	return errors.Join(err, r.Checks.Missed())
}

// WriteText writes each scenario's own figures, and then the comparisons beside their targets.
func (r *Report) WriteText(w io.Writer) {
	fmt.Fprintln(w, "Figures are medians of the rounds (least to most); counts are sums.")
	var speeds, costs, splits [][]string
	for _, s := range r.scenarios {
		trials := of(r.Trials, s.name)
		if len(trials) == 0 {
			continue
		}
		speeds, costs = append(speeds, speedRow(s.name, trials)), append(costs, costRow(s.name, trials))
		if len(trials[0].CPUByProcess) > 1 && s.subject == load.Hookwheel {
			splits = append(splits, splitRow(s.name, trials))
		}
	}
	summary.WriteTable(w, []string{"Scenario", "Rounds", "Window, s", "Delivered a second", "End to end p50, ms", "CPUs busy, %", "Refused", "Lost", "Duplicated"}, speeds)
	summary.WriteTable(w, []string{"Scenario", "CPU, µs", "CPU in bench, µs", "Peak RSS, MiB", "Bytes written", "At the device", "Bytes stored", "Allocations"}, costs)
	if len(splits) > 0 {
		summary.WriteTable(w, []string{"CPU per delivery, µs", "Busiest node", "Middle node", "Idlest node"}, splits)
	}
	r.Checks.WriteText(w)
}

// cell is empty for a figure that was not measured.
func cell(trials []Trial, decimals int, figure func(load.Outcome) float64) string {
	if spread := summary.Of(trials, func(t Trial) float64 { return figure(t.Outcome) }); spread.Max > 0 {
		return spread.Text(decimals)
	}
	return ""
}

func speedRow(name string, trials []Trial) []string {
	var refused, lost, duplicated int64
	for _, t := range trials {
		refused, lost, duplicated = refused+t.Refused, lost+t.Lost, duplicated+t.Duplicated
	}
	return []string{
		name, strconv.Itoa(len(trials)), summary.Of(trials, func(t Trial) float64 { return t.WindowSeconds }).Text(0),
		cell(trials, 0, delivered), cell(trials, 2, median), cell(trials, 0, func(o load.Outcome) float64 { return 100 * o.Busy }),
		strconv.FormatInt(refused, 10), strconv.FormatInt(lost, 10), strconv.FormatInt(duplicated, 10),
	}
}

func costRow(name string, trials []Trial) []string {
	return []string{
		name, cell(trials, 1, cpu), cell(trials, 1, func(o load.Outcome) float64 { return o.OwnCPUMicroseconds }), cell(trials, 0, peakMebibytes),
		cell(trials, 0, written), cell(trials, 0, atDevice), cell(trials, 0, stored), cell(trials, 0, func(o load.Outcome) float64 { return o.Allocations }),
	}
}

func splitRow(name string, trials []Trial) []string {
	nodes := func(o load.Outcome) summary.Spread {
		return summary.Of(o.CPUByProcess, func(microseconds float64) float64 { return microseconds })
	}
	trials = slices.DeleteFunc(trials, func(t Trial) bool { return len(t.CPUByProcess) == 0 })
	return []string{
		name,
		cell(trials, 0, func(o load.Outcome) float64 { return nodes(o).Max }),
		cell(trials, 0, func(o load.Outcome) float64 { return nodes(o).Median }),
		cell(trials, 0, func(o load.Outcome) float64 { return nodes(o).Min }),
	}
}
