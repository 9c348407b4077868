// Package load measures a gateway's throughput, latency and cost against a
// stateless relay, in interleaved rounds. It is not for use outside Hookwheel.
package load

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
)

type comparison struct {
	Config
	session *session.Session
	// dir names the gateway's subdirectory.
	dir string
	// binary, if set, replaces the session's.
	binary string
	// samples has the bodies of PayloadDir.
	samples [][]byte
}

func newComparison(s *session.Session, config Config) (c comparison, err error) {
	c = comparison{Config: config, session: s}
	if err := config.Check(); err != nil || config.PayloadDir == "" {
		return c, err
	}
	if c.samples, err = payload.ReadSamples(config.PayloadDir); err != nil {
		return c, fmt.Errorf("--payloads: %w", err)
	}
	c.Sizes = []int{len(slices.Concat(c.samples...)) / len(c.samples)}
	return c, nil
}

// Run compares the gateway with the relay at each size. If a round finds a
// fault, Run returns both the report so far and an error.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	c, err := newComparison(s, config)
	if err != nil {
		return nil, err
	}
	report := newReport(s.Seed, config)
	if config.Target.URL == "" && !config.NoIdle {
		if report.Idle, err = c.measureIdle(ctx); err != nil {
			return nil, err
		}
	}
	for _, size := range c.Sizes {
		rounds, err := c.runRounds(ctx, size)
		report.add(size, rounds)
		if err != nil {
			return report, err
		}
	}
	return report, nil
}

func (c comparison) runRounds(ctx context.Context, size int) (rounds []Round, err error) {
	for number := 1; number <= c.Rounds; number++ {
		var round Round
		label := fmt.Sprintf("%d bytes, round %d of %d", size, number, c.Rounds)
		c.dir = fmt.Sprintf("%d-round%d", size, number)
		shape := c.shape(size, number)
		sides := []side{{"relay", c.runRelay, &round.Relay}, {c.gatewayName(), c.runGateway, &round.Gateway}}
		if c.NoRelay {
			sides = sides[1:]
		}
		// Taking turns to go first cancels a steady drift in the machine's speed.
		if number%2 == 0 {
			slices.Reverse(sides)
		}
		var faults error
		for _, side := range sides {
			err := c.runSide(ctx, side, shape, label+", "+side.name)
			if side.outcome.Acknowledged == 0 && err != nil {
				return rounds, err
			}
			faults = errors.Join(faults, err)
		}
		if rounds = append(rounds, round); faults != nil {
			return rounds, faults
		}
	}
	return rounds, nil
}

func (c comparison) shape(size, round int) trial.Config {
	return trial.Config{
		Bodies:      c.bodies(c.session.Seed+uint64(round), size),
		Connections: c.Connections, Rate: c.Rate, Warmup: c.Warmup, Duration: c.Duration, Drain: c.Drain,
		MaxEvents: c.MaxEvents, MaxOwed: c.MaxOwed, Stall: c.Stall, HTTPS: c.HTTPS,
	}
}

func (c comparison) bodies(seed uint64, size int) *payload.Set {
	if c.samples != nil {
		return payload.NewSampleSet(seed, c.samples)
	}
	return payload.NewSet(seed, size, c.LargeEvery)
}

type side struct {
	name    string
	run     func(context.Context, trial.Config) (Outcome, error)
	outcome *Outcome
}

func (c comparison) runSide(ctx context.Context, side side, shape trial.Config, label string) (err error) {
	done := c.session.Step(label, c.Warmup+c.Duration)
	*side.outcome, err = side.run(ctx, shape)
	done()
	c.session.Logf("%s: %s", label, side.outcome.Line())
	if err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	return nil
}

func (c Config) gatewayName() string {
	if c.Target.URL != "" {
		return "target"
	}
	return "hookwheel"
}

// gatewayShape adds to a shape what the relay is not asked to do.
func (c comparison) gatewayShape(shape trial.Config) trial.Config {
	shape.Channels, shape.FanOut, shape.ReceiverAddr, shape.Rewritten = c.Channels, c.FanOut, c.ReceiverAddr, c.Target.Rewritten
	shape.ReceiverDelay, shape.FailShare, shape.Signed, shape.AdjustChannel = c.ReceiverDelay, c.FailShare, c.Target.URL == "", c.adjustChannel
	return shape
}

func (c comparison) runGateway(ctx context.Context, shape trial.Config) (Outcome, error) {
	t, err := trial.New(c.gatewayShape(shape))
	if err != nil {
		return Outcome{}, err
	}
	defer t.Close()
	if c.Target.URL == "" {
		return c.runHookwheel(ctx, t)
	}
	target, err := c.Target.resolve()
	if err != nil {
		return Outcome{}, err
	}
	result, err := t.Run(ctx, target, c.Target.PIDs)
	return Outcome{Result: result}, err
}

// Subject is what a trial measures.
type Subject int

// The subjects. All but Hookwheel take single events for one recipient.
const (
	Hookwheel Subject = iota
	Relay
	Nginx
	// Bridge is NATS JetStream, which by default acknowledges before fsync.
	Bridge
	FsyncBridge
)

// Trial is one measurement, for a benchmark that arranges its own rounds.
type Trial struct {
	// Name and Round must be unique in a session, since a failed trial keeps its data.
	Name    string
	Round   int
	Subject Subject
	// Binary, if set, is the hookwheel to run in place of the session's.
	Binary string
	// Config shapes the load, of which only the first size is measured.
	Config Config
}

// Measure runs the trial and logs its figures. They come with an error too, as far as they go.
func (t Trial) Measure(ctx context.Context, s *session.Session) (outcome Outcome, err error) {
	c, err := t.comparison(s)
	if err != nil {
		return outcome, err
	}
	measured := side{run: c.runGateway, outcome: &outcome}
	switch t.Subject {
	case Relay:
		measured.run = c.runRelay
	case Nginx:
		measured.run = c.runNginx
	case Bridge, FsyncBridge:
		measured.run = func(ctx context.Context, shape trial.Config) (Outcome, error) {
			return c.runBridge(ctx, shape, t.Subject == FsyncBridge)
		}
	}
	err = c.runSide(ctx, measured, c.shape(c.Sizes[0], t.Round), fmt.Sprintf("round %d, %s", t.Round, t.Name))
	return outcome, err
}

func (t Trial) comparison(s *session.Session) (comparison, error) {
	c, err := newComparison(s, t.Config)
	c.dir, c.binary = fmt.Sprintf("%s-%d", t.Name, t.Round), t.Binary
	return c, err
}
