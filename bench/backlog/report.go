package backlog

import (
	"fmt"
	"io"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

const (
	mostMebibytes    = 512
	mostGrowth       = 1.25
	mostReadySeconds = 5
)

// Mark is the node's memory at one size of the backlog.
type Mark struct {
	Events       int64   `json:"events"`
	Seconds      float64 `json:"seconds"`
	RSSBytes     uint64  `json:"rss_bytes"`
	PeakRSSBytes uint64  `json:"peak_rss_bytes"`
}

// Report is what a run measured. ReadySeconds and Drain are absent if it failed before them.
type Report struct {
	Config       `json:"config"`
	Checks       summary.Checks `json:"checks"`
	Live         trial.Result   `json:"live"`
	Marks        []Mark         `json:"marks"`
	ReadySeconds float64        `json:"ready_seconds,omitempty"`
	Drain        *trial.Result  `json:"drain,omitempty"`
}

func (r *Report) judge() {
	r.Checks.Add("Live: delivered a second", r.Live.DeliveredPerSecond, summary.Target{})
	if len(r.Marks) > 0 {
		first, last := r.Marks[0], r.Marks[len(r.Marks)-1]
		r.Checks.Add("Filled a second", summary.Ratio(float64(last.Events), last.Seconds), summary.Target{})
		for _, mark := range []Mark{first, last} {
			r.Checks.Add(fmt.Sprintf("Peak RSS at %d events, MiB", mark.Events), float64(mark.PeakRSSBytes)/summary.Mebibyte, summary.AtMost(mostMebibytes))
		}
		r.Checks.Add("The second over the first", summary.Ratio(float64(last.PeakRSSBytes), float64(first.PeakRSSBytes)), summary.AtMost(mostGrowth))
	}
	if r.ReadySeconds > 0 {
		r.Checks.Add("Ready after kill -9, s", r.ReadySeconds, summary.AtMost(mostReadySeconds))
	}
	if drain := r.Drain; drain != nil {
		r.Checks.Add("Drain: delivered a second", drain.DeliveredPerSecond, summary.Target{})
		r.Checks.Add("Drain: over the live rate", summary.Ratio(drain.DeliveredPerSecond, r.Live.DeliveredPerSecond), summary.AtLeast(1))
		r.Checks.Add("Drain: peak RSS, MiB", float64(drain.PeakRSSBytes)/summary.Mebibyte, summary.AtMost(mostMebibytes))
		r.Checks.Add("Lost, altered or duplicated", float64(drain.Lost+drain.Altered+drain.Duplicated), summary.AtMost(0))
	}
}

// WriteText prints the figures beside their targets.
func (r *Report) WriteText(w io.Writer) {
	fmt.Fprintf(w, "A backlog of %d events of %d bytes, at one paused endpoint\n", r.Events, bodyBytes)
	r.Checks.WriteText(w)
}
