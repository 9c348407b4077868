package neighbours

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/neighbours/internal/loud"
)

// Report is what a run measured.
type Report struct {
	Seed   uint64 `json:"seed"`
	Config Config `json:"config"`
	Rows   []Row  `json:"rows"`
	Lone   *Lone  `json:"lone,omitempty"`
}

// Row is the quiet sender's lot on one node.
type Row struct {
	Name         string         `json:"name"`
	Placement    string         `json:"placement"`
	Alone        Phase          `json:"alone"`
	Beside       Phase          `json:"beside"`
	PeakRSSBytes uint64         `json:"peak_rss_bytes"`
	Checks       summary.Checks `json:"checks"`
	Neighbours   []Neighbour    `json:"neighbours"`
	// Error says why the row could not be measured.
	Error string `json:"error,omitempty"`
}

// Phase is one measured window.
type Phase struct {
	Events Events `json:"events"`
	Health Health `json:"health"`
}

// Neighbour is the evidence that a neighbour was loud.
type Neighbour struct {
	Name   string         `json:"name"`
	Size   int            `json:"size"`
	Noise  loud.Noise     `json:"noise"`
	Checks summary.Checks `json:"checks"`

	evidence func(size int, noise loud.Noise) summary.Checks
}

func (r *Row) label() string { return r.Name + " (" + r.Placement + ")" }

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

// text gives all of a row's figures in a few lines.
func (r *Row) text() string {
	if r.Error != "" {
		return "  FAILED: " + r.Error
	}
	lines := []string{"alone: " + r.Alone.text(), "beside: " + r.Beside.text()}
	for _, n := range r.Neighbours {
		var figures []string
		for _, check := range n.Checks {
			figures = append(figures, check.Name+" "+check.Figure.Text(0))
		}
		lines = append(lines, fmt.Sprintf("%s, %d: %s%s", n.Name, n.Size, strings.Join(figures, "; "), aside(n.Noise.FirstProblem)))
	}
	verdict := "every target is met"
	if err := r.missed(); err != nil {
		verdict = "MISSED: " + oneLine(err)
	}
	return "  " + strings.Join(append(lines, fmt.Sprintf("peak RSS %d MiB; %s", r.PeakRSSBytes/summary.Mebibyte, verdict)), "\n  ")
}

func (p Phase) text() string {
	e := p.Events
	return fmt.Sprintf("p50 %.1f, p99 %.1f, slowest %.1f, 3 MB median %.1f ms; of %d, %d refused, %d failed, %d skipped, %d lost, %d altered, %d duplicated%s; "+
		"health checks: slowest %.1f ms, %d failed%s", e.Latency.P50, e.Latency.P99, e.Latency.Max, e.LargeLatency.P50,
		e.Sent, e.Refused, e.Failed, e.Skipped, e.Lost, e.Altered, e.Duplicated, aside(e.FirstProblem),
		p.Health.SlowestMS, p.Health.Failed, aside(p.Health.FirstProblem))
}

func aside(problem string) string {
	if problem == "" {
		return ""
	}
	return " (" + problem + ")"
}

// WriteText prints a table with a line for each row.
func (r *Report) WriteText(w io.Writer) {
	var rows [][]string
	for _, row := range r.Rows {
		rows = append(rows, row.cells())
	}
	if len(rows) > 0 {
		fmt.Fprintf(w, "Seed %d, scale %g, %s alone and %s beside. Times are in ms. Faults are events refused, failed, skipped, lost or altered.\n",
			r.Seed, r.Config.Scale, r.Config.Alone, r.Config.Duration)
		summary.WriteTable(w, []string{"Neighbour", "Beside", "Result", "p99 alone", "p99", "Allowed", "p50", "Slowest", "3 MB", "Faults", "Health: slowest", "Failed", "RSS, MiB"}, rows)
	}
	if r.Lone != nil {
		r.Lone.Checks.WriteText(w)
	}
}

func (r *Row) cells() []string {
	if r.Error != "" {
		return []string{r.Name, r.Placement, "FAILED"}
	}
	result := "met"
	if r.Checks.Missed() != nil {
		result = "MISSED"
	} else if r.missed() != nil {
		result = "MISSED by the neighbour"
	}
	ms := func(figure float64) string { return fmt.Sprintf("%.1f", figure) }
	e, health := r.Beside.Events, r.Beside.Health
	return []string{
		r.Name, r.Placement, result, ms(r.Alone.Events.Latency.P99), ms(e.Latency.P99), ms(r.allowedP99()), ms(e.Latency.P50), ms(e.Latency.Max),
		ms(e.LargeLatency.P50), strconv.Itoa(e.faults()), ms(health.SlowestMS), strconv.Itoa(health.Failed), fmt.Sprint(r.PeakRSSBytes / summary.Mebibyte),
	}
}
