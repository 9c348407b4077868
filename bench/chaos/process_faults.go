package chaos

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/traffic"
)

// An outage that is to cause an election lasts this long.
const shortOutage, longOutage = 1500 * time.Millisecond, 2500 * time.Millisecond

// kill is kill -9. It is an error if a node has already ended.
func kill(nodes ...*gateway.Node) error {
	for _, node := range nodes {
		if !node.Running() {
			return gateway.Crashed(node.Name, node.Process())
		}
	}
	for _, node := range nodes {
		node.Kill()
	}
	return nil
}

// crash kills the nodes, waits, and starts them again.
func (f fault) crash(ctx context.Context, nodes []*gateway.Node, wait func() error) error {
	if err := kill(nodes...); err != nil {
		return err
	}
	if err := wait(); err != nil {
		return err
	}
	return revive(ctx, nodes...)
}

func revive(ctx context.Context, nodes ...*gateway.Node) error {
	for _, node := range nodes {
		if err := node.Start(); err != nil {
			return err
		}
	}
	for _, node := range nodes {
		if err := node.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// killNode may bring the node back before the others have missed it.
func (f fault) killNode(ctx context.Context) (string, error) {
	node := f.anyNode()
	return node.Name, f.crash(ctx, []*gateway.Node{node}, func() error { return f.waitBetween(ctx, 0, shortOutage) })
}

// killLeader keeps the node down for long enough that recovery is the others' work.
func (f fault) killLeader(ctx context.Context) (string, error) {
	node, at := f.leaderOf(traffic.BulkPartition), f.recorder.Now()
	return node.Name, f.crash(ctx, []*gateway.Node{node}, func() error {
		f.recorder.Update(func(h *history.History) { h.Kills = append(h.Kills, history.Kill{At: at, FirstEvent: len(h.Events)}) })
		return f.waitBetween(ctx, 2*time.Second, longOutage)
	})
}

func (f fault) killMajority(ctx context.Context) (string, error) {
	survivor := f.leaderOf(traffic.BulkPartition)
	others := slices.DeleteFunc(slices.Clone(f.cluster.Nodes), func(node *gateway.Node) bool { return node == survivor })
	return "all but " + survivor.Name, f.crash(ctx, others, func() error { return f.probeMinority(ctx, survivor, time.Second) })
}

func (f fault) killAll(ctx context.Context) (string, error) {
	// The load runs for a varying time, so that kills fall at all stages of a flush.
	if err := f.waitBetween(ctx, 0, time.Second); err != nil {
		return "", err
	}
	return "every node", f.crash(ctx, f.cluster.Nodes, func() error { return nil })
}

func (f fault) pauseLeader(ctx context.Context) (string, error) {
	node := f.anyLeader()
	if err := node.Process().Pause(); err != nil {
		return "", err
	}
	return node.Name, errors.Join(f.waitBetween(ctx, shortOutage, longOutage), node.Process().Resume())
}

func (f fault) rollingRestart(ctx context.Context) (string, error) {
	return "every node", f.restartInTurn(ctx, f.cluster.Nodes, "")
}

// restartInTurn stops and starts each node cleanly, which must fail no request.
// With no binary, each node keeps its own.
func (f fault) restartInTurn(ctx context.Context, nodes []*gateway.Node, binary string) error {
	return f.traffic.Gracefully(ctx, func() error {
		for _, node := range nodes {
			if err := node.Switch(ctx, cmp.Or(binary, node.Binary)); err != nil {
				return err
			}
		}
		return nil
	})
}

// probeMinority sends events straight to a node that has no majority, whatever
// its /readyz says.
func (f fault) probeMinority(ctx context.Context, node *gateway.Node, length time.Duration) error {
	backend := f.balancer.BackendOf(node)
	minority := history.Minority{Span: history.Span{Start: f.recorder.Now()}, Node: node.Number}
	for f.recorder.Now() < minority.Start+length {
		f.traffic.Probe(backend)
		if err := gateway.Sleep(ctx, pollInterval/2); err != nil {
			return err
		}
	}
	minority.End = f.recorder.Now()
	f.recorder.Update(func(h *history.History) { h.Minorities = append(h.Minorities, minority) })
	return nil
}
