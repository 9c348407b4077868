// Package targets measures each target of speed and cost in rounds that share
// their trials. It is not for use outside Hookwheel.
package targets

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/load"
	"github.com/hookwheel/hookwheel/bench/session"
)

// run is the state of one run.
type run struct {
	Config
	session *session.Session
	record  *record
	// firstRound follows the rounds that the record already had.
	firstRound int
}

// Run measures the rounds, and reports on them and on those already in the
// record. A trial that fails does not stop the others.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := config.check(); err != nil {
		return nil, err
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
	if config.Rounds > 0 {
		r := &run{Config: config, session: s, record: record, firstRound: record.lastRound() + 1}
		if err := r.prepare(ctx); err != nil {
			return nil, err
		}
		err = r.measureAll(ctx)
	}
	report := newReport(config.scenarios(), record.trials)
	return report, errors.Join(err, config.plot(report), report.fault())
}

// prepare finds all that the trials need, so that nothing is found missing after a long run.
func (r *run) prepare(ctx context.Context) (err error) {
	if r.PayloadDir == "" && r.selects(row{name: realRow}) {
		if len(r.Only) > 0 {
			return fmt.Errorf("the row %s needs --payloads", realRow)
		}
		r.session.Logf("leaving out the row %s, which needs --payloads", realRow)
		r.Skip = append(slices.Clone(r.Skip), realRow)
	}
	if r.PayloadDir != "" {
		if _, err := payload.ReadSamples(r.PayloadDir); err != nil {
			return fmt.Errorf("--payloads: %w", err)
		}
	}
	scenarios := r.chosen()
	for _, s := range scenarios {
		switch {
		case s.subject == load.Nginx:
			_, err = exec.LookPath(load.NginxCommand)
		case s.subject == load.Bridge || s.subject == load.FsyncBridge:
			if _, err = exec.LookPath(r.BridgeBinary); err != nil {
				err = fmt.Errorf("--bridge, which `make bridge` builds: %w", err)
			}
		case s.name == agedScenario:
			err = r.session.CheckRoom(r.AgedEvents, r.trial(s, 0).Config.Sizes[0])
		}
		if err != nil {
			return err
		}
	}
	if slices.ContainsFunc(scenarios, func(s scenario) bool { return s.old }) {
		if r.OldBinary, err = r.session.OldBinary(ctx, r.OldBinary); err != nil {
			return err
		}
	}
	_, err = r.session.Gateway(ctx, "", 1)
	return err
}

func (r *run) measureAll(ctx context.Context) error {
	scenarios := r.chosen()
	first := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == agedScenario })
	if first < 0 {
		return r.measureRounds(ctx, scenarios, nil)
	}
	if err := r.measureRounds(ctx, scenarios[:first], nil); err != nil {
		return err
	}
	return r.trial(scenarios[first], r.firstRound).WithAged(ctx, r.session, r.AgedEvents, func(aged *load.Aged) error {
		return r.measureRounds(ctx, scenarios[first:], aged)
	})
}

func (r *run) measureRounds(ctx context.Context, scenarios []scenario, aged *load.Aged) error {
	for i := range r.Rounds {
		round, order := r.firstRound+i, slices.Clone(scenarios)
		// Going backwards every other round cancels a steady drift in the machine's speed.
		if round%2 == 0 {
			slices.Reverse(order)
		}
		for _, scenario := range order {
			if scenario.minor && i >= r.MinorRounds {
				continue
			}
			measured := r.measure(ctx, r.trial(scenario, round), aged)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := r.record.add(measured); err != nil {
				return fmt.Errorf("--record: %w", err)
			}
			r.announce(measured)
		}
	}
	return nil
}

func (r *run) measure(ctx context.Context, t load.Trial, aged *load.Aged) Trial {
	measured := Trial{Scenario: t.Name, Round: t.Round, WindowSeconds: t.Config.Duration.Seconds()}
	var err error
	if t.Name == agedScenario {
		measured.Outcome, err = aged.Measure(ctx, t.Round)
	} else {
		measured.Outcome, err = t.Measure(ctx, r.session)
	}
	if err != nil {
		measured.Fault = err.Error()
		r.session.Logf("%v", err)
	}
	return measured
}

// announce logs the comparisons that a trial completes in its round.
func (r *run) announce(latest Trial) {
	round := slices.DeleteFunc(slices.Clone(r.record.trials), func(t Trial) bool { return t.Round != latest.Round })
	for _, c := range allComparisons() {
		if figure, measured := c.over(round); measured && (c.scenario == latest.Scenario || c.baseline == latest.Scenario) {
			r.session.Logf("  %s: %s", c.title, figure.Text(2))
		}
	}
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
