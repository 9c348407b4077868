package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Aged is one node that has stored and delivered many events. It is frozen except while it is
// measured, so that its compactions neither slow other trials nor finish unmeasured.
type Aged struct {
	comparison
	name    string
	cluster *gateway.Cluster
	target  trial.Target
}

// WithAged starts the trial's node, fills its one channel and endpoint with that many events in
// batches, and calls use.
func (t Trial) WithAged(ctx context.Context, s *session.Session, events int64, use func(*Aged) error) error {
	const batchEvents, connections, maxOwed = 500, 8, 20_000
	c, err := t.comparison(s)
	if err != nil {
		return err
	}
	layout, err := c.layout(ctx)
	if err != nil {
		return err
	}
	// Refused events use up numbers too.
	shape := c.gatewayShape(c.shape(c.Sizes[0], 0))
	shape.Connections, shape.MaxOwed, shape.MaxEvents = connections, maxOwed, 10*int(events)+shape.MaxEvents
	inBatches := func(endpoint *hookwheelv1.Endpoint) { endpoint.Batch = trial.BatchOf(batchEvents) }
	return trial.OnHookwheel(ctx, layout, shape, inBatches, func(filler *trial.Trial, cluster *gateway.Cluster, target trial.Target) error {
		a := &Aged{comparison: c, name: t.Name, cluster: cluster, target: target}
		if err := a.fill(ctx, filler, target.InBatches(batchEvents, cluster.AdminKey), events); err != nil {
			return fmt.Errorf("store %d events: %w", events, err)
		}
		if err := cluster.Nodes[0].Process().Pause(); err != nil {
			return err
		}
		return use(a)
	})
}

func (a *Aged) fill(ctx context.Context, filler *trial.Trial, target trial.Target, events int64) error {
	const steps = 10
	start := time.Now()
	for step := int64(1); step <= steps; step++ {
		if err := filler.Fill(ctx, target, events*step/steps); err != nil {
			return err
		}
		acknowledged, _ := filler.Counts()
		a.session.Logf("%s: %d events after %.0f s", a.name, acknowledged, time.Since(start).Seconds())
	}
	tally, err := filler.Drain(ctx)
	if err == nil && tally.Lost+tally.Altered+tally.Duplicated > 0 {
		err = fmt.Errorf("%d lost, %d altered, %d duplicated", tally.Lost, tally.Altered, tally.Duplicated)
	}
	return err
}

// Measure is Trial.Measure on this node.
func (a *Aged) Measure(ctx context.Context, round int) (outcome Outcome, err error) {
	process := a.cluster.Nodes[0].Process()
	if err := process.Resume(); err != nil {
		return outcome, err
	}
	err = a.runSide(ctx, side{run: a.run, outcome: &outcome}, a.shape(a.Sizes[0], round), fmt.Sprintf("round %d, %s", round, a.name))
	return outcome, errors.Join(err, process.Pause())
}

func (a *Aged) run(ctx context.Context, shape trial.Config) (Outcome, error) {
	t, err := trial.New(a.gatewayShape(shape))
	if err != nil {
		return Outcome{}, err
	}
	defer t.Close()
	const pollInterval = 100 * time.Millisecond
	// A node that has just been resumed may need a moment to lead again.
	err = gateway.Within(ctx, callTimeout, pollInterval, func(ctx context.Context) error {
		client := a.cluster.Nodes[0].Client
		if _, err := client.WaitWhole(ctx, 1); err != nil {
			return err
		}
		_, err := client.Endpoints.UpdateEndpoint(ctx, &hookwheelv1.UpdateEndpointRequest{
			Id: trial.EndpointName(0), Clear: []string{"batch"},
			Endpoint: &hookwheelv1.Endpoint{Destination: &hookwheelv1.Endpoint_Url{Url: t.Receiver.URL(0)}},
		})
		return err
	})
	if err != nil {
		return Outcome{}, err
	}
	return a.runOn(ctx, t, a.cluster, a.target)
}
