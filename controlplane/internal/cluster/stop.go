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
	heirs := map[raftlog.GroupID]string{}
	for i, group := range plan.Groups {
		if group.Leader == c.id {
			plan.Groups[i].Leader = placement.Heir(plan, group)
			heirs[groupOf(group.Partition)] = plan.Groups[i].Leader
		}
	}
	var handovers sync.WaitGroup
	for _, group := range c.running() {
		handovers.Go(func() {
			// Also where it follows, since it may yet be elected. It never resumes.
			c.quiesce(attempts, group.ID())
			if heir, led := heirs[group.ID()]; group.Leading() && (heir != "" || !led) {
				c.handOverTo(ctx, group, heir)
			}
		})
	}
	handovers.Wait()
}

// handOverTo settles for any voter if the heir is empty or does not take over.
func (c *Cluster) handOverTo(ctx context.Context, group *raftlog.Group, heir string) {
	err := group.TransferLeadership(ctx, raftlog.NodeID(heir))
	for try := 0; err != nil && heir != "" && try < handOverRetries && group.Leading(); try++ {
		err = group.TransferLeadership(ctx, "")
	}
	if err != nil && group.Leading() && c.config.Network != nil {
		c.logger.Warn("stopping without handing over a leadership", "group", placement.GroupName(partitionOf(group.ID())), "error", err)
	}
}
