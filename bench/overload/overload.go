// Package overload checks how a node behaves under more than it can take: twice
// its peak rate, and a crowd of large uploads. It is not for use outside Hookwheel.
package overload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/load"
	"github.com/hookwheel/hookwheel/bench/session"
)

const (
	overloadFactor = 2
	leastRateRatio = 0.9
	mostMebibytes  = 1024
)

// Config has the flags of `bench overload`, which explain its fields.
type Config struct {
	PeakDuration   time.Duration `json:"peak_duration_ns"`
	Duration       time.Duration `json:"duration_ns"`
	Connections    int           `json:"connections"`
	Uploads        int           `json:"uploads"`
	UploadDuration time.Duration `json:"upload_duration_ns"`
}

// DefaultConfig is the run that the targets are for. It has more connections
// than a node takes, or slow answers alone would slow the senders down.
func DefaultConfig() Config {
	return Config{PeakDuration: time.Minute, Duration: 5 * time.Minute, Connections: 12_000, Uploads: 200, UploadDuration: 20 * time.Second}
}

func (c Config) check() error {
	return errors.Join(
		trial.InRange("peak-duration", c.PeakDuration, time.Second, time.Hour),
		trial.InRange("duration", c.Duration, time.Second, time.Hour),
		trial.InRange("connections", c.Connections, 1, 20_000),
		trial.InRange("uploads", c.Uploads, 1, 1000),
		trial.InRange("upload-duration", c.UploadDuration, time.Second, time.Hour),
	)
}

// Report is what a run measured.
type Report struct {
	Config   `json:"config"`
	Checks   summary.Checks `json:"checks"`
	Peak     load.Outcome   `json:"peak"`
	Overload load.Outcome   `json:"overload"`
	Upload   load.Outcome   `json:"upload"`
}

// Run measures the peak, the overload and the uploads, each on a fresh node.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	measure := func(name string, window time.Duration, adjust func(*load.Config)) (load.Outcome, error) {
		shape := load.DefaultConfig()
		shape.Sizes, shape.Duration, shape.Drain, shape.Stall = []int{1 << 10}, window, time.Hour, trial.StallLimit
		adjust(&shape)
		return load.Trial{Name: name, Round: 1, Config: shape}.Measure(ctx, s)
	}
	r := &Report{Config: config}
	var err, overloadErr, uploadErr error
	if r.Peak, err = measure("peak", config.PeakDuration, func(*load.Config) {}); err != nil {
		return nil, err
	}
	r.Overload, overloadErr = measure("overload", config.Duration, func(l *load.Config) {
		l.Rate, l.Connections = math.Ceil(overloadFactor*r.Peak.DeliveredPerSecond), config.Connections
	})
	r.Upload, uploadErr = measure("uploads", config.UploadDuration, func(l *load.Config) {
		l.Sizes, l.Connections, l.Stream = []int{payload.LargeBytes}, config.Uploads, true
	})
	r.judge()
	return r, errors.Join(overloadErr, uploadErr, r.Checks.Missed())
}

func (r *Report) judge() {
	peak, o := r.Peak.DeliveredPerSecond, r.Overload
	sent := float64(o.Acknowledged + o.Refused + o.Failed)
	r.Checks.Add("Peak: delivered a second", peak, summary.Target{})
	r.Checks.Add("Overload: sent, over the peak", overloadFactor*summary.Ratio(sent, sent+float64(o.Unsent)), summary.Target{})
	r.Checks.Add("Overload: accepted, over the peak", summary.Ratio(o.AcceptedPerSecond, peak), summary.Target{})
	r.Checks.Add("Overload: delivered, over the peak", summary.Ratio(o.DeliveredPerSecond, peak), summary.AtLeast(leastRateRatio))
	r.Checks.Add("Overload: accept p99, ms", o.AcceptLatency.P99, summary.Target{})
	r.judgeConduct("Overload", o)
	r.judgeConduct("Uploads", r.Upload)
}

func (r *Report) judgeConduct(phase string, o load.Outcome) {
	r.Checks.Add(phase+": acknowledged", float64(o.Acknowledged), summary.AtLeast(1))
	r.Checks.Add(phase+": refused", float64(o.Refused), summary.Target{})
	r.Checks.Add(phase+": neither accepted nor refused cleanly", float64(o.Unclean+o.Failed), summary.AtMost(0))
	r.Checks.Add(phase+": lost, altered or duplicated", float64(o.Lost+o.Altered+o.Duplicated), summary.AtMost(0))
	r.Checks.Add(phase+": peak RSS, MiB", float64(o.PeakRSSBytes)/summary.Mebibyte, summary.AtMost(mostMebibytes))
}

// WriteText prints the figures beside their targets.
func (r *Report) WriteText(w io.Writer) {
	fmt.Fprintf(w, "Twice the peak rate for %s from %d senders, and %d senders of 25 MB bodies for %s\n",
		r.Duration, r.Connections, r.Uploads, r.UploadDuration)
	r.Checks.WriteText(w)
}
