// Package flow measures flow control: that hanging endpoints do not slow a
// healthy one, that a rate limit is met evenly, and that a slow receiver is kept
// busy. It is not for use outside Hookwheel.
package flow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Config describes a run. Its fields are the flags of `bench flow`.
type Config struct {
	Scenarios []string
	Rounds    int
	Warmup    time.Duration
	Duration  time.Duration
	Hanging   int
}

// DefaultConfig runs every scenario, for long enough that hanging attempts time
// out and are replaced several times.
func DefaultConfig() Config {
	config := Config{Rounds: 3, Warmup: 3 * time.Second, Duration: 30 * time.Second, Hanging: 1000}
	for _, scenario := range scenarios() {
		config.Scenarios = append(config.Scenarios, scenario.name)
	}
	return config
}

func (c Config) check() error {
	problems := []error{
		trial.InRange("rounds", c.Rounds, 1, 25),
		trial.InRange("warmup", c.Warmup, 0, time.Minute),
		trial.InRange("duration", c.Duration, time.Second, 10*time.Minute),
		trial.InRange("hanging", c.Hanging, 1, 10_000),
	}
	known := DefaultConfig().Scenarios
	if len(c.Scenarios) == 0 || slices.ContainsFunc(c.Scenarios, func(name string) bool { return !slices.Contains(known, name) }) {
		problems = append(problems, fmt.Errorf("--scenarios is %q; choose from %s", c.Scenarios, strings.Join(known, ", ")))
	}
	return errors.Join(problems...)
}

// Report lists what the scenarios measured.
type Report struct {
	Seed   uint64         `json:"seed"`
	Checks summary.Checks `json:"checks"`
}

// WriteText writes the figures as a table.
func (r *Report) WriteText(w io.Writer) {
	fmt.Fprintf(w, "Seed %d. Figures are medians of the rounds (least to most).\n", r.Seed)
	r.Checks.WriteText(w)
}

type scenario struct {
	name string
	run  func(runner, context.Context) (summary.Checks, error)
}

func scenarios() []scenario {
	return []scenario{{"isolation", runner.isolation}, {"rate-limit", runner.rateLimit}, {"slow-receiver", runner.slowReceiver}}
}

type runner struct {
	Config
	session *session.Session
}

// Run runs the chosen scenarios. If a goal is missed, Run returns both the
// report and an error.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	report := &Report{Seed: s.Seed}
	for _, scenario := range scenarios() {
		if !slices.Contains(config.Scenarios, scenario.name) {
			continue
		}
		figures, err := scenario.run(runner{config, s}, ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", scenario.name, err)
		}
		report.Checks = append(report.Checks, figures...)
	}
	return report, report.Checks.Missed()
}

// plan is one open-loop trial of one endpoint on a fresh node.
type plan struct {
	label  string
	shape  trial.Config
	adjust func(*hookwheelv1.Endpoint)
	// prepare, if set, runs just before the load.
	prepare func(context.Context, *gateway.Node) error
}

func (r runner) measure(ctx context.Context, round int, p plan) (result trial.Result, err error) {
	const bodyBytes, connections, maxEvents, drain = 1 << 10, 256, 10_000_000, 5 * time.Minute
	config, err := r.session.Gateway(ctx, "hookwheel", 1)
	if err != nil {
		return result, err
	}
	shape := p.shape
	shape.Bodies, shape.Connections, shape.MaxEvents = payload.NewSet(r.session.Seed, bodyBytes, 0), connections, maxEvents
	shape.Warmup, shape.Duration, shape.Drain = r.Warmup, r.Duration, drain

	defer r.session.Step(fmt.Sprintf("%s, round %d of %d", p.label, round+1, r.Rounds), r.Warmup+r.Duration)()
	err = trial.OnHookwheel(ctx, config, shape, p.adjust, func(t *trial.Trial, cluster *gateway.Cluster, target trial.Target) (err error) {
		if p.prepare != nil {
			err = p.prepare(ctx, cluster.Nodes[0])
		}
		if err == nil {
			result, err = t.Run(ctx, target, trial.PIDs(cluster))
		}
		return err
	})
	if err == nil && result.Refused > 0 {
		err = fmt.Errorf("%d events were refused: %s", result.Refused, result.FirstProblem)
	}
	return result, err
}
