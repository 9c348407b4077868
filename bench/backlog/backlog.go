// Package backlog measures what a large backlog costs a node: in memory, in the
// time to restart, and in the rate at which it drains. It is not for use outside Hookwheel.
package backlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/load"
	"github.com/hookwheel/hookwheel/bench/session"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	bodyBytes   = 1 << 10
	batchEvents = 100
	connections = 16
	// Memory is noted at each of this many steps, and the first is compared with the last.
	steps = 10
	// A slow restart is a figure to report, so this is far beyond its target.
	restartTimeout = 10 * time.Minute
)

// Config has the flags of `bench backlog`, which explain its fields.
type Config struct {
	Events       int64         `json:"events"`
	LiveDuration time.Duration `json:"live_duration_ns"`
}

// DefaultConfig is the run that the targets are for.
func DefaultConfig() Config { return Config{Events: 10_000_000, LiveDuration: time.Minute} }

func (c Config) check(s *session.Session) error {
	err := errors.Join(trial.InRange("events", c.Events, 1000, 100_000_000), trial.InRange("live-duration", c.LiveDuration, time.Second, time.Hour))
	if err != nil {
		return err
	}
	return s.CheckRoom(c.Events, bodyBytes)
}

// Run measures the live rate on one fresh node, and then the backlog on another.
// If that fails, the report has what was measured until then.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := config.check(s); err != nil {
		return nil, err
	}
	shape := load.DefaultConfig()
	shape.Sizes, shape.Duration = []int{bodyBytes}, config.LiveDuration
	live, err := load.Trial{Name: "live", Round: 1, Config: shape}.Measure(ctx, s)
	if err != nil {
		return nil, err
	}
	r := &Report{Config: config, Live: live.Result}
	err = r.measure(ctx, s)
	r.judge()
	return r, errors.Join(err, r.Checks.Missed())
}

func (r *Report) measure(ctx context.Context, s *session.Session) error {
	// Refused events use up numbers too.
	const maxEvents = 1_000_000_000
	config, err := s.Gateway(ctx, "backlog", 1)
	if err != nil {
		return err
	}
	shape := trial.Config{
		Bodies: payload.NewSet(s.Seed, bodyBytes, 0), Connections: connections, MaxEvents: maxEvents,
		Drain: 24 * time.Hour, Stall: trial.StallLimit,
	}
	var endpoint string
	pause := func(e *hookwheelv1.Endpoint) { e.Paused, endpoint = new(true), e.GetName() }
	return trial.OnHookwheel(ctx, config, shape, pause, func(t *trial.Trial, cluster *gateway.Cluster, target trial.Target) error {
		node := cluster.Nodes[0]
		if err := r.fill(ctx, s, t, target.InBatches(batchEvents, cluster.AdminKey), node); err != nil {
			return err
		}
		if err := r.restart(ctx, s, node); err != nil {
			return err
		}
		return r.drain(ctx, s, t, node, endpoint)
	})
}

func (r *Report) fill(ctx context.Context, s *session.Session, t *trial.Trial, target trial.Target, node *gateway.Node) error {
	began := time.Now()
	for step := range int64(steps) {
		if err := t.Fill(ctx, target, r.Events*(step+1)/steps); err != nil {
			return fmt.Errorf("fill the backlog: %w", err)
		}
		usage, err := node.Process().Usage()
		if err != nil {
			return err
		}
		events, _ := t.Counts()
		r.Marks = append(r.Marks, Mark{Events: events, Seconds: time.Since(began).Seconds(), RSSBytes: usage.RSSBytes, PeakRSSBytes: usage.PeakRSSBytes})
		s.Logf("%d events waiting after %.0f s: RSS %d MiB, peak %d MiB", events, time.Since(began).Seconds(), usage.RSSBytes>>20, usage.PeakRSSBytes>>20)
	}
	return nil
}

func (r *Report) restart(ctx context.Context, s *session.Session, node *gateway.Node) error {
	ctx, cancel := context.WithTimeout(ctx, restartTimeout)
	defer cancel()
	if err := node.Restart(ctx); err != nil {
		return err
	}
	r.ReadySeconds = time.Since(node.Process().Started()).Seconds()
	s.Logf("ready %.2f s after kill -9", r.ReadySeconds)
	return nil
}

func (r *Report) drain(ctx context.Context, s *session.Session, t *trial.Trial, node *gateway.Node, endpoint string) error {
	const callTimeout, retryInterval = time.Minute, 50 * time.Millisecond
	resume := func() error {
		return gateway.Within(ctx, callTimeout, retryInterval, func(ctx context.Context) error {
			_, err := node.Client.Endpoints.ResumeEndpoint(ctx, &hookwheelv1.ResumeEndpointRequest{Id: endpoint})
			return err
		})
	}
	defer logProgress(ctx, s, t)()
	result, err := t.Release(ctx, resume, []int{node.Process().PID()})
	r.Drain = &result
	return err
}

func logProgress(ctx context.Context, s *session.Session, t *trial.Trial) (stop func()) {
	const interval = 30 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for began := time.Now(); gateway.Sleep(ctx, interval) == nil; {
			events, delivered := t.Counts()
			s.Logf("%d of %d delivered, %.0f a second", delivered, events, float64(delivered)/time.Since(began).Seconds())
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
