// Package heal measures how a cluster of three catches up, refills, restarts and
// upgrades under load. It is not for use outside Hookwheel.
package heal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
)

// upgradeRig names the cluster that starts on the old binary.
const upgradeRig = "the upgrade"

// Run makes one run. If it misses a target or stops early, it returns both
// the report so far and an error.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	layout, err := s.Gateway(ctx, "heal", nodes)
	if err != nil {
		return nil, err
	}
	if config.has(phaseUpgrade) {
		if config.OldBinary, err = s.OldBinary(ctx, config.OldBinary); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, config.TimeLimit, fmt.Errorf("--time-limit of %s has passed", config.TimeLimit))
	defer cancel()
	report := &Report{Config: config, Seed: s.Seed, OfferedPerSecond: config.Rate}
	err = report.measure(ctx, s, layout)
	report.judge()
	return report, errors.Join(err, report.Checks.Missed())
}

func (r *Report) measure(ctx context.Context, s *session.Session, layout gateway.Config) (err error) {
	layout.Args = []string{"--partitions", fmt.Sprint(partitions), "--shutdown-delay", shutdownDelay.String()}
	config := r.Config
	if config.Rate == 0 {
		if r.PeakPerSecond, err = measurePeak(ctx, s, layout, config.Baseline); err != nil {
			return fmt.Errorf("measure the peak rate: %w", err)
		}
		config.Rate = r.PeakPerSecond / 2
		r.OfferedPerSecond = config.Rate
	}
	s.Logf("offering %.0f events a second", config.Rate)
	if config.has(phaseUpgrade) {
		old := layout
		old.Binary, old.Dir = config.OldBinary, layout.Dir+"-upgrade"
		err := r.withRig(ctx, s, config, old, upgradeRig, func(g *rig) error {
			return g.underLoad(ctx, func(ctx context.Context) (err error) {
				r.Upgrade, err = g.roll(ctx, phaseUpgrade, layout.Binary)
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	if len(config.sizes()) == 0 {
		return nil
	}
	return r.withRig(ctx, s, config, layout, "healing", func(g *rig) error {
		for _, size := range config.sizes() {
			stage := &Stage{Size: humanize.IBytes(size)}
			r.Stages = append(r.Stages, stage)
			if err := g.runStage(ctx, stage, size); err != nil {
				return fmt.Errorf("at %s: %w", stage.Size, err)
			}
		}
		return nil
	})
}

// withRig calls use with a fresh cluster, and then checks what was delivered and stored.
func (r *Report) withRig(ctx context.Context, s *session.Session, config Config, layout gateway.Config, name string, use func(*rig) error) error {
	err := trial.WithHookwheel(ctx, layout, func(cluster *gateway.Cluster) error {
		g, err := newRig(ctx, s, config, cluster, name != upgradeRig)
		if err != nil {
			return err
		}
		defer g.close()
		if err := use(g); err != nil {
			return err
		}
		ending, err := g.conclude(ctx, name)
		if err != nil {
			return err
		}
		r.Endings = append(r.Endings, ending)
		return ending.checks().Missed() // An error keeps the cluster's data.
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// measurePeak finds the rate of delivery that a cluster of its own keeps up.
func measurePeak(ctx context.Context, s *session.Session, layout gateway.Config, duration time.Duration) (float64, error) {
	const connections, maxOwed = 256, 5000
	shape := loadShape(s.Seed)
	shape.Connections, shape.MaxOwed, shape.Warmup, shape.Duration = connections, maxOwed, warmup, duration
	shape.MaxEvents = int(fastestRate * (warmup + duration).Seconds())

	var result trial.Result
	layout.Dir += "-peak"
	err := trial.OnHookwheel(ctx, layout, shape, nil, func(t *trial.Trial, cluster *gateway.Cluster, target trial.Target) (err error) {
		defer s.Step("the peak rate", warmup+duration)()
		result, err = t.Run(ctx, target, trial.PIDs(cluster))
		if result.Duplicated > 0 && result.Lost+result.Altered+result.Failed == 0 {
			return context.Cause(ctx) // Leaders move under an uneven load, which may repeat a delivery.
		}
		return err
	})
	return result.DeliveredPerSecond, err
}

// runStage grows the store to a size, and runs the chosen phases under one load.
func (g *rig) runStage(ctx context.Context, stage *Stage, size uint64) (err error) {
	if stage.StoreBytes, err = g.grow(ctx, size); err != nil {
		return fmt.Errorf("grow the store: %w", err)
	}
	return g.underLoad(ctx, func(ctx context.Context) (err error) {
		for _, phase := range PhaseNames() {
			if !g.has(phase) {
				continue
			}
			switch phase {
			case phaseWipe:
				stage.Wipe, err = g.wipe(ctx)
			case phaseAway:
				stage.Away, err = g.away(ctx)
			case phaseWipeKill:
				stage.WipeKill, err = g.interrupt(ctx, true)
			case phaseAwayKill:
				stage.AwayKill, err = g.interrupt(ctx, false)
			case phaseRestart:
				stage.Restart, err = g.roll(ctx, phaseRestart, g.cluster.Nodes[0].Binary)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", phase, err)
			}
		}
		return nil
	})
}
