package heal

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/traffic"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
)

const (
	nodes      = 3
	partitions = 4
	bodyBytes  = 1 << 10
	// fastestRate bounds --rate, and sizes the ledger of a closed loop.
	fastestRate = 200_000
	warmup      = 2 * time.Second
	// A node that is told to stop serves on for this long, so that the balancer sees it become unready first.
	shutdownDelay = time.Second
	pollInterval  = 100 * time.Millisecond
)

// channelPartitions has the partition of each channel. The channels take turns, so the partitions' loads are 1:2:3:4.
var channelPartitions = []uint32{0, 1, 1, 2, 2, 2, 3, 3, 3, 3}

func loadShape(seed uint64) trial.Config {
	return trial.Config{
		Bodies: payload.NewSet(seed, bodyBytes, 0), Channels: len(channelPartitions), Partitions: channelPartitions,
		Drain: 10 * time.Minute, Stall: trial.StallLimit,
	}
}

// rig is a cluster with its balancer, senders and receiver.
type rig struct {
	Config
	session  *session.Session
	cluster  *gateway.Cluster
	balancer trial.Balancer
	trial    *trial.Trial
	target   trial.Target
	timeline timeline
	// side is the light traffic of batches and spread channels, whose every invariant is checked.
	side *traffic.Traffic
	// upgraded is set once the cluster allows those, and spread once the late channels are spread.
	upgraded, spread bool
	// load is the current one, within underLoad.
	load *trial.Steady
	// ballastPaths has a channel without endpoints for each partition, once the store has been grown.
	ballastPaths []string
}

func newRig(ctx context.Context, s *session.Session, config Config, cluster *gateway.Cluster, upgraded bool) (g *rig, err error) {
	g = &rig{Config: config, session: s, cluster: cluster, upgraded: upgraded}
	shape := loadShape(s.Seed)
	// There are enough senders that those which wait for one partition do not delay the others.
	shape.Connections = min(trial.BackendConnections, 1+int(10*config.Rate))
	shape.Rate, shape.OnAnswer = config.Rate, g.timeline.add
	shape.MaxEvents = int(2*config.Rate*config.TimeLimit.Seconds()) + 4*shape.Connections
	if g.trial, err = trial.New(shape); err != nil {
		return nil, err
	}
	g.side, err = traffic.New(traffic.Config{Recorder: history.NewRecorder(0), Balancer: &g.balancer, Bodies: shape.Bodies, AdminKey: cluster.AdminKey})
	if err != nil {
		g.trial.Close()
		return nil, err
	}
	for _, node := range cluster.Nodes {
		g.balancer.Add(node)
	}
	if g.target, err = g.trial.Subscribe(ctx, cluster, nil); err == nil {
		err = g.side.Configure(ctx, cluster.Nodes[0].Client, upgraded)
	}
	if err != nil {
		g.close()
		return nil, err
	}
	g.target.Balancer = &g.balancer
	return g, nil
}

func (g *rig) close() {
	g.side.Close()
	g.balancer.Close()
	g.trial.Close()
}

func (g *rig) underLoad(ctx context.Context, phases func(context.Context) error) error {
	ctx, g.load = g.trial.Offer(ctx, g.target)
	defer g.load.Stop()
	g.side.Start(ctx)
	defer g.side.Stop()
	return phases(ctx)
}

// until is gateway.Until, but fails at once if a node has ended.
func (g *rig) until(ctx context.Context, check func() error) error {
	ctx, cancel := gateway.Watch(ctx, g.cluster.Nodes)
	defer cancel()
	return gateway.Until(ctx, pollInterval, check)
}

func (g *rig) awaitWhole(ctx context.Context) error {
	return g.until(ctx, func() error {
		asked := g.side.Recorder.Now()
		status, err := g.status(ctx, nil)
		if err == nil {
			err = gateway.CheckWhole(status, nodes)
		}
		if err != nil {
			return err
		}
		return g.side.Observe(status, asked)
	})
}

// baseline lets the cluster get over what came before, and then measures it undisturbed.
func (g *rig) baseline(ctx context.Context, phase string) (Window, error) {
	if err := g.awaitWhole(ctx); err != nil {
		return Window{}, err
	}
	g.awaitCalm(ctx)
	// A change of leader excuses the limits back to the last look at the cluster, so look before and after.
	if err := g.awaitWhole(ctx); err != nil {
		return Window{}, err
	}
	done := g.session.Step(phase+": the baseline", g.Baseline)
	start := g.trial.Now()
	err := gateway.Sleep(ctx, g.Baseline)
	done()
	if err != nil {
		return Window{}, err
	}
	window, err := g.window(ctx, start, g.trial.Now())
	if err == nil {
		err = g.awaitWhole(ctx)
	}
	if err == nil && g.upgraded && !g.spread {
		err = g.spreadLate(ctx)
	}
	return window, err
}

func (g *rig) spreadLate(ctx context.Context) error {
	g.spread = true
	return g.side.SpreadLate(ctx, g.cluster.Nodes[0].Client)
}

// awaitCalm waits until leaders have spread and less than a second's events are undelivered.
// It gives up after a while, since a cluster that is never calm should still be measured.
func (g *rig) awaitCalm(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, warmup+2*g.Baseline)
	defer cancel()
	_ = gateway.Sleep(ctx, warmup) // Until looks at ctx.
	err := gateway.Until(ctx, pollInterval, func() error {
		status, err := g.status(ctx, nil)
		if acknowledged, delivered := g.trial.Counts(); err == nil && (!status.GetSettled() || float64(acknowledged-delivered) > g.Rate) {
			err = fmt.Errorf("settled: %t; undelivered events: %d", status.GetSettled(), acknowledged-delivered)
		}
		return err
	})
	if err != nil {
		g.session.Logf("the cluster is not calm before the baseline: %v", err)
	}
}

// window waits for the answers to a span that is over, and measures it.
func (g *rig) window(ctx context.Context, start, end time.Duration) (Window, error) {
	err := g.load.AwaitAnswers(ctx)
	return g.timeline.window(start, end), err
}

// conclude waits for every acknowledged event, and compares the replicas.
func (g *rig) conclude(ctx context.Context, name string) (ending Ending, err error) {
	g.session.Logf("draining, and comparing replicas")
	ending.After = name
	if ending.Tally, err = g.trial.Drain(ctx); err != nil {
		return ending, err
	}
	if err := g.awaitWhole(ctx); err != nil {
		return ending, err
	}
	client := g.cluster.Nodes[0].Client
	records, err := g.side.Drain(ctx, client, trial.StallLimit)
	if err != nil {
		return ending, err
	}
	records.Groups, err = trial.HashReplicas(ctx, client, nodes)
	for _, group := range records.Groups {
		if !group.Equal() {
			ending.UnequalGroups++
		}
	}
	ending.Side = g.side.Check(records, 0, nodes)
	ending.Side.Invariants = slices.DeleteFunc(ending.Side.Invariants, func(i history.Invariant) bool { return i.Checked == 0 })
	return ending, err
}
