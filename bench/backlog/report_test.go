package backlog

import (
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

func verdict(change func(*Report)) error {
	r := Report{
		Live:         trial.Result{DeliveredPerSecond: 100},
		Marks:        []Mark{{Events: 1, PeakRSSBytes: 400 << 20}, {Events: 10, PeakRSSBytes: 500 << 20}},
		ReadySeconds: 5,
		Drain:        &trial.Result{DeliveredPerSecond: 100, PeakRSSBytes: 512 << 20},
	}
	change(&r)
	r.judge()
	return r.Checks.Missed()
}

func TestEachTargetCanBeMissed(t *testing.T) {
	if err := verdict(func(*Report) {}); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*Report){
		"Peak RSS at 10 events, MiB: 513": func(r *Report) { r.Marks[1].PeakRSSBytes = 513 << 20 },
		"The second over the first: 2":    func(r *Report) { r.Marks[0].PeakRSSBytes = 250 << 20 },
		"Ready after kill -9, s: 5.10":    func(r *Report) { r.ReadySeconds = 5.1 },
		"over the live rate: 0.99":        func(r *Report) { r.Drain.DeliveredPerSecond = 99 },
		"Drain: peak RSS, MiB: 513":       func(r *Report) { r.Drain.PeakRSSBytes = 513 << 20 },
		"Lost, altered or duplicated: 1":  func(r *Report) { r.Drain.Lost = 1 },
	} {
		if err := verdict(change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}
