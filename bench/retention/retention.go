// Package retention shows whether disk use and throughput level off under steady
// load with a short retention. It is not for use outside Hookwheel.
package retention

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	samples     = 120
	connections = 64
	channels    = 8
	drainLimit  = time.Minute
	// fastestRate sizes the ledger of a closed loop.
	fastestRate = 200_000
)

// Config is the shape of a run.
type Config struct {
	Duration         time.Duration `json:"duration_ns"`
	PayloadRetention time.Duration `json:"payload_retention_ns"`
	HistoryRetention time.Duration `json:"history_retention_ns"`
	// Rate is the events offered a second; 0 is as many as are accepted.
	Rate  float64 `json:"rate"`
	Size  int     `json:"size"`
	Nodes int     `json:"nodes"`
	Plot  string  `json:"plot"`
}

// DefaultConfig is the full run.
func DefaultConfig() Config {
	return Config{
		Duration: 20 * time.Minute, PayloadRetention: time.Minute, HistoryRetention: 2 * time.Minute,
		Rate: 2000, Size: 1024, Nodes: 1, Plot: "retention.svg",
	}
}

func (c Config) check() error {
	switch {
	case c.PayloadRetention < time.Second || c.HistoryRetention < c.PayloadRetention:
		return errors.New("--payload-retention must be at least 1s, and --history-retention no shorter")
	case c.Duration < 3*c.HistoryRetention:
		return fmt.Errorf("--duration must be at least three times --history-retention, which makes %s", 3*c.HistoryRetention)
	case c.Rate < 0 || c.Rate > fastestRate:
		return fmt.Errorf("--rate must be from 0 to %d", fastestRate)
	case c.Size < payload.MinBytes || c.Size > 1<<20:
		return fmt.Errorf("--size must be from %d to %d", payload.MinBytes, 1<<20)
	case c.Nodes < 1:
		return errors.New("--nodes must be at least 1")
	}
	return nil
}

// Run writes the plot. If the figures do not level off it returns both the report and an error.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	plot, err := os.Create(config.Plot) // Now, and not after a long run.
	if err != nil {
		return nil, fmt.Errorf("--plot: %w", err)
	}
	defer plot.Close()
	report := &Report{Config: config}
	if err := report.measure(ctx, s); err != nil {
		return nil, err
	}
	report.summarize()
	_, err = plot.WriteString(report.svg())
	return report, errors.Join(err, plot.Close(), report.fault())
}

func (r *Report) measure(ctx context.Context, s *session.Session) error {
	cluster, err := s.Gateway(ctx, "retention", r.Nodes)
	if err != nil {
		return err
	}
	var delivered atomic.Int64
	shape := trial.Config{
		Bodies: payload.NewSet(s.Seed, r.Size, 0), Connections: connections, Channels: channels,
		Rate: r.Rate, Duration: r.Duration, Drain: drainLimit, MaxEvents: int(fastestRate * (r.Duration + drainLimit).Seconds()),
		OnArrival: func(time.Duration) { delivered.Add(1) },
	}
	return trial.OnHookwheel(ctx, cluster, shape, nil, func(t *trial.Trial, cluster *gateway.Cluster, target trial.Target) (err error) {
		node := cluster.Nodes[0]
		_, err = node.Client.Projects.UpdateProject(ctx, &hookwheelv1.UpdateProjectRequest{Id: "default", Project: &hookwheelv1.Project{
			PayloadRetention: durationpb.New(r.PayloadRetention), HistoryRetention: durationpb.New(r.HistoryRetention),
		}})
		if err != nil {
			return err
		}

		defer s.Step("steady load", r.Duration)()
		sampling, stop := context.WithCancel(ctx)
		defer stop()
		var sampler sync.WaitGroup
		var sampleErr error
		sampler.Go(func() { sampleErr = r.sample(sampling, node.DataDir, &delivered) })
		if r.Load, err = t.Run(ctx, target, trial.PIDs(cluster)); err != nil {
			stop()
		}
		sampler.Wait()
		return errors.Join(err, sampleErr)
	})
}

func (r *Report) sample(ctx context.Context, dir string, delivered *atomic.Int64) error {
	began := time.Now()
	var last time.Duration
	for n := range time.Duration(samples) {
		if err := gateway.Sleep(ctx, r.Duration*(n+1)/samples-time.Since(began)); err != nil {
			return err
		}
		now, count := time.Since(began), delivered.Swap(0)
		used, err := diskUse(dir)
		if err != nil {
			return err
		}
		r.Samples = append(r.Samples, Sample{Seconds: now.Seconds(), DiskMB: float64(used) / 1e6, PerSecond: float64(count) / (now - last).Seconds()})
		last = now
	}
	return nil
}

// diskUse counts allocated blocks, as du does.
func diskUse(dir string) (bytes int64, err error) {
	const blockBytes = 512
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // It was deleted during the walk.
		} else if err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * blockBytes
		}
		return err
	})
	return bytes, err
}
