// Package neighbours measures a quiet sender alone, and beside neighbours that each take
// as much as they can of something that a node shares. It is not for use outside Hookwheel.
package neighbours

import (
	"context"
	"fmt"
	"io"
	"os/exec"

	"github.com/hookwheel/hookwheel/bench/neighbours/internal/loud"
	"github.com/hookwheel/hookwheel/bench/session"
)

// Run measures the chosen rows, each on a fresh node. If a row fails or misses a
// target, Run goes on, and returns both the report and an error.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	lone := config.BaselineBinary != "" && config.wants(loneRow)
	if lone {
		if _, err := exec.LookPath(config.BaselineBinary); err != nil {
			return nil, fmt.Errorf("--baseline-binary: %w", err)
		}
	}
	report := &Report{Seed: s.Seed, Config: config}
	for _, scenario := range config.scenarios() {
		row := Row{Name: scenario.name, Placement: scenario.placement.String()}
		layout, err := s.Gateway(ctx, row.Name+"-"+row.Placement, 1)
		if err != nil {
			return nil, err
		}
		done := s.Step(row.label(), 2*warmup+config.Alone+config.Duration)
		err = (&rowRun{Config: config, scenario: scenario, seed: s.Seed, layout: layout, row: &row}).run(ctx)
		if done(); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			row.Error = err.Error()
		} else {
			row.judge()
		}
		s.Logf("%s", row.text())
		report.Rows = append(report.Rows, row)
	}
	if lone {
		report.Lone = measureLone(ctx, s, config)
	}
	return report, report.missed()
}

// Serve runs one neighbour, in the process that Config.NeighbourCommand starts.
func Serve(ctx context.Context, input io.Reader) error { return loud.Serve(ctx, input) }
