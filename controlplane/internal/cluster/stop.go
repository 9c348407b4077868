package cluster

import (
	"context"
	"sync"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/placement"
	"github.com/hookwheel/hookwheel/raftlog"
)

// handOverRetries covers followers that are only busy. Each try takes seconds at most.
const handOverRetries = 3

// FailReadiness is the first step in stopping: load balancers and the other
// nodes learn to send nothing new here, and the node goes on working.
func (c *Cluster) FailReadiness(ctx context.Context) {
	c.reporting.Lock()
	c.stopping.Store(true)
	c.config.Plane.SetReady(false)
	c.reporting.Unlock()
	c.refresh(ctx)
}

// HandOver starts no more attempts, waits until attempts ends for those under
// way, and gives each leadership to another voter where there is one.
func (c *Cluster) HandOver(ctx, attempts context.Context) {
	c.refresh(ctx)
	plan := c.observe(c.topology.Load()).plan()
	successors := map[raftlog.GroupID]string{}
	for i, group := range plan.Groups {
		if group.Leader == c.id {
			plan.Groups[i].Leader = placement.Successor(plan, group)
			successors[groupOf(group.Partition)] = plan.Groups[i].Leader
		}
	}
	var handovers sync.WaitGroup
	for _, group := range c.running() {
		handovers.Go(func() {
			// A follower stops its attempts too, since it may yet be elected. Neither resumes them.
			c.quiesce(attempts, group.ID())
			if successor, led := successors[group.ID()]; group.Leading() && (successor != "" || !led) {
				c.handOverTo(ctx, group, successor)
			}
		})
	}
	handovers.Wait()
}

// handOverTo hands over to any voter if the successor is empty or does not take over.
func (c *Cluster) handOverTo(ctx context.Context, group *raftlog.Group, successor string) {
	err := group.TransferLeadership(ctx, raftlog.NodeID(successor))
	for try := 0; err != nil && successor != "" && try < handOverRetries && group.Leading(); try++ {
		err = group.TransferLeadership(ctx, "")
	}
	if err != nil && group.Leading() && c.config.Network != nil {
		c.logger.Warn("stopping without handing over a leadership", "group", groupName(group.ID()), "error", err)
	}
}
