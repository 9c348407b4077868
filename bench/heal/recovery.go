package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// recovery is one node's way back, from its kill until it is level.
type recovery struct {
	*rig
	progress progress
	// node is the one that was killed, and peer is one of the others.
	node, peer *gateway.Node
	// storeBytes is the size of the node's files when it was killed.
	storeBytes       uint64
	killed, returned time.Duration
	// The peak resident memory since the return: of the node, and of the larger of the others.
	nodeRSS, peerRSS uint64
}

// status asks the first running node that is not the exception.
func (g *rig) status(ctx context.Context, except *gateway.Node) (*hookwheelv1.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, node := range g.cluster.Nodes {
		if node != except && node.Running() {
			return node.Client.Status(ctx)
		}
	}
	return nil, errors.New("no node is running")
}

// takeDown kills the node that leads the fewest partitions, and erases its directory if wipe is set.
func (g *rig) takeDown(ctx context.Context, wipe bool) (*recovery, error) {
	status, err := g.status(ctx, nil)
	if err != nil {
		return nil, err
	}
	members := slices.SortedStableFunc(slices.Values(status.GetNodes()), func(a, b *hookwheelv1.Node) int {
		return cmp.Compare(a.GetLeaders(), b.GetLeaders())
	})
	r := &recovery{rig: g, node: g.cluster.Node(members[0].GetName()), peer: g.cluster.Node(members[1].GetName())}
	r.progress.name, r.killed = r.node.Name, g.trial.Now()
	r.node.Kill()
	if _, r.storeBytes, err = storeFiles(r.node.DataDir); err != nil || !wipe {
		return r, err
	}
	r.progress.formerID = members[0].GetId()
	if err := r.node.Wipe(); err != nil {
		return nil, err
	}
	// The elections that the kill causes are over before the refill is measured.
	return r, r.stayAway(ctx, killedFor)
}

// stayAway waits until the node has been down for that long.
func (r *recovery) stayAway(ctx context.Context, absence time.Duration) error {
	defer r.session.Step(r.node.Name+" is away", absence)()
	return gateway.Sleep(ctx, r.killed+absence-r.trial.Now())
}

func (r *recovery) bringBack() error {
	r.returned = r.trial.Now()
	return r.node.Start()
}

// follow watches the node's progress and the nodes' memory until reached is true.
func (r *recovery) follow(ctx context.Context, reached func() bool) error {
	return r.until(ctx, func() error {
		r.sampleMemory()
		status, err := r.status(ctx, r.node)
		if err != nil {
			return err
		}
		if r.progress.observe(status); !reached() {
			return fmt.Errorf("%s has not caught up: %v", r.node.Name, status)
		}
		return nil
	})
}

func (r *recovery) sampleMemory() {
	for _, node := range r.cluster.Nodes {
		switch usage, err := node.Process().Usage(); {
		case err != nil: // The node is down, and so uses none.
		case node == r.node:
			// Its process is as old as the recovery, so the kernel's high-water mark is exact.
			r.nodeRSS = max(r.nodeRSS, usage.PeakRSSBytes)
		default:
			r.peerRSS = max(r.peerRSS, usage.RSSBytes)
		}
	}
}
