package overload

import (
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

func verdict(change func(*Report)) error {
	var r Report
	r.Peak.DeliveredPerSecond = 100
	r.Overload.Result = trial.Result{DeliveredPerSecond: 90, Acknowledged: 90, Refused: 110, PeakRSSBytes: 1 << 30}
	r.Upload.Result = trial.Result{Acknowledged: 5, Refused: 195}
	change(&r)
	r.judge()
	return r.Checks.Missed()
}

func TestEachTargetCanBeMissed(t *testing.T) {
	if err := verdict(func(*Report) {}); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*Report){
		"delivered, over the peak: 0.89":                    func(r *Report) { r.Overload.DeliveredPerSecond = 89 },
		"Overload: neither accepted nor refused cleanly: 1": func(r *Report) { r.Overload.Unclean = 1 },
		"Uploads: neither accepted nor refused cleanly: 1":  func(r *Report) { r.Upload.Failed = 1 },
		"Overload: lost, altered or duplicated: 1":          func(r *Report) { r.Overload.Lost = 1 },
		"Uploads: acknowledged: 0":                          func(r *Report) { r.Upload.Acknowledged = 0 },
		"Uploads: peak RSS, MiB: 1025":                      func(r *Report) { r.Upload.PeakRSSBytes = 1025 << 20 },
	} {
		if err := verdict(change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}
