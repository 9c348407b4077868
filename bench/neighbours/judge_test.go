package neighbours

import (
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/bench/neighbours/internal/loud"
)

// verdict judges a report that just meets every target, after a change.
func verdict(change func(*Row, *Lone)) error {
	row := Row{Name: allRow, Placement: "project", PeakRSSBytes: 1 << 30}
	row.Alone.Events.Latency.P99, row.Beside.Events.Latency.P99 = 4, 100
	for _, kind := range loud.Kinds() {
		noise := loud.Noise{Seconds: 1, Sent: 10, Accepted: 5, Refused: 5, Holds: 10, MostHeld: 10, Arrivals: 10, SpentPages: 10}
		if kind.Name == "rejected" {
			noise.Accepted, noise.Rejected = 0, 10
		}
		row.Neighbours = append(row.Neighbours, Neighbour{Name: kind.Name, Size: 10, Noise: noise, evidence: kind.Evidence})
	}
	lone := &Lone{Rounds: make([]LoneRound, 3)}
	for i, rate := range []float64{50, 97, 120} {
		lone.Rounds[i].Baseline.DeliveredPerSecond, lone.Rounds[i].Subject.DeliveredPerSecond = 100, rate
	}
	change(&row, lone)
	row.judge()
	lone.judge()
	return (&Report{Rows: []Row{row}, Lone: lone}).missed()
}

func TestTargetsAreMetAtTheirBounds(t *testing.T) {
	for _, change := range []func(*Row, *Lone){
		func(*Row, *Lone) {},
		func(r *Row, _ *Lone) { r.Alone.Events.Latency.P99, r.Beside.Events.Latency.P99 = 30, 150 },
	} {
		if err := verdict(change); err != nil {
			t.Error(err)
		}
	}
}

func TestEachTargetCanBeMissed(t *testing.T) {
	for want, change := range map[string]func(*Row, *Lone){
		"refused: 1":              func(r *Row, _ *Lone) { r.Beside.Events.Refused = 1 },
		"failed: 1":               func(r *Row, _ *Lone) { r.Beside.Events.Failed = 1 },
		"skipped: 1":              func(r *Row, _ *Lone) { r.Beside.Events.Skipped = 1 },
		"lost: 1":                 func(r *Row, _ *Lone) { r.Beside.Events.Lost = 1 },
		"altered: 1":              func(r *Row, _ *Lone) { r.Beside.Events.Altered = 1 },
		"p99, ms: 101":            func(r *Row, _ *Lone) { r.Beside.Events.Latency.P99 = 101 },
		"p99, ms: 151":            func(r *Row, _ *Lone) { r.Alone.Events.Latency.P99, r.Beside.Events.Latency.P99 = 30, 151 },
		"faults while alone: 1":   func(r *Row, _ *Lone) { r.Alone.Events.Lost = 1 },
		"failed health checks: 1": func(r *Row, _ *Lone) { r.Beside.Health.Failed = 1 },
		"peak RSS, MiB: 1025":     func(r *Row, _ *Lone) { r.PeakRSSBytes = 1025 << 20 },
		"the node ended":          func(r *Row, _ *Lone) { r.Error = "the node ended" },
		"flood: neither accepted nor refused cleanly: 1": func(r *Row, _ *Lone) { r.Neighbours[3].Noise.Unclean = 1 },
		"over the baseline's: 0.96":                      func(_ *Row, l *Lone) { l.Rounds[1].Subject.DeliveredPerSecond = 96 },
		"a round failed":                                 func(_ *Row, l *Lone) { l.Error = "a round failed" },
	} {
		if err := verdict(change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestASilentNeighbourFailsItsRow(t *testing.T) {
	for i, kind := range loud.Kinds() {
		err := verdict(func(r *Row, _ *Lone) { r.Neighbours[i].Noise = loud.Noise{Seconds: 1} })
		if err == nil || !strings.Contains(err.Error(), "neighbour "+kind.Name) {
			t.Errorf("%s: got %v", kind.Name, err)
		}
	}
}
