// Package targets measures each throughput and latency target in rounds that
// share their baselines. It is not for use outside Hookwheel.
package targets

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/load"
	"github.com/hookwheel/hookwheel/bench/session"
)

// Config has the flags of `bench targets`, which explain its fields.
type Config struct {
	Only      []string
	Rounds    int
	Duration  time.Duration
	Endpoints int
	MaxOwed   int
	Record    string
	Plot      string
	// RelayCommand is as in load.Config.
	RelayCommand []string
}

// DefaultConfig is the run that the targets are for.
func DefaultConfig() Config {
	return Config{Rounds: 3, Duration: time.Minute, Endpoints: 100_000, MaxOwed: 10_000}
}

// Names lists the scenarios.
func (c Config) Names() (names []string) {
	for _, s := range c.scenarios() {
		names = append(names, s.name)
	}
	return names
}

func (c Config) check() error {
	return errors.Join(
		trial.Among("only", c.Only, c.Names()),
		trial.InRange("rounds", c.Rounds, 0, 25),
		trial.InRange("duration", c.Duration, 100*time.Millisecond, time.Hour),
		trial.InRange("endpoints", c.Endpoints, 10, 1_000_000),
		trial.InRange("max-owed", c.MaxOwed, 0, 1_000_000_000),
	)
}

// chosen lists the scenarios that were asked for, and their baselines.
func (c Config) chosen() []scenario {
	all, wanted := c.scenarios(), slices.Clone(c.Only)
	if len(wanted) == 0 {
		return all
	}
	for _, s := range all {
		if slices.Contains(c.Only, s.name) {
			wanted = append(wanted, s.baseline)
		}
	}
	return slices.DeleteFunc(all, func(s scenario) bool { return !slices.Contains(wanted, s.name) })
}

// Run measures the rounds, and reports on them and on those already in the
// record. A trial that fails does not stop the others.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	scenarios := config.chosen()
	if _, err := exec.LookPath(load.NginxCommand); err != nil {
		if slices.Contains(config.Only, "nginx") {
			return nil, fmt.Errorf("--only: %w", err)
		}
		scenarios = slices.DeleteFunc(scenarios, func(s scenario) bool { return s.subject == load.Nginx })
	}
	record, err := openRecord(config.Record)
	if err != nil {
		return nil, fmt.Errorf("--record: %w", err)
	}
	if len(record.trials) == 0 && config.Rounds == 0 {
		return nil, errors.New("--rounds 0 needs a --record that has trials")
	}
	// A bad path must show now, and not after a long run.
	if err := config.plot(newReport(config.scenarios(), record.trials)); err != nil {
		return nil, err
	}
	err = config.runRounds(ctx, s, scenarios, record)
	report := newReport(config.scenarios(), record.trials)
	return report, errors.Join(err, config.plot(report), report.fault())
}

func (c Config) runRounds(ctx context.Context, s *session.Session, scenarios []scenario, record *record) error {
	for range c.Rounds {
		round, order := record.lastRound()+1, slices.Clone(scenarios)
		// Going backwards every other round cancels a steady drift in the machine's speed.
		if round%2 == 0 {
			slices.Reverse(order)
		}
		for _, scenario := range order {
			measured := c.measure(ctx, s, scenario, round)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := record.add(measured); err != nil {
				return fmt.Errorf("--record: %w", err)
			}
		}
	}
	return nil
}

func (c Config) measure(ctx context.Context, s *session.Session, scenario scenario, round int) Trial {
	config := load.DefaultConfig()
	config.Sizes, config.Duration, config.RelayCommand = []int{1 << 10}, c.Duration, c.RelayCommand
	config.Drain, config.Stall = time.Hour, trial.StallLimit
	scenario.adjust(&config)
	outcome, err := load.Trial{Name: scenario.name, Round: round, Subject: scenario.subject, Config: config}.Measure(ctx, s)
	measured := Trial{Scenario: scenario.name, Round: round, WindowSeconds: config.Duration.Seconds(), Outcome: outcome}
	if err != nil {
		measured.Fault = err.Error()
		s.Logf("%v", err)
	}
	return measured
}

func (c Config) plot(report *Report) error {
	if c.Plot == "" {
		return nil
	}
	if err := os.WriteFile(c.Plot, []byte(report.svg()), 0o644); err != nil {
		return fmt.Errorf("--plot: %w", err)
	}
	return nil
}
