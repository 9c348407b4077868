package cluster

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
)

// updateRecords tells the catalog what only this node knows: that it has moved
// or been renamed, and which members an offline recovery gave up on.
func (c *Cluster) updateRecords() error {
	if c.CaughtUp() != nil || !c.host.HasLeader(catalogGroup) {
		return nil
	}
	recovery := c.config.Dir.Get().Recovery
	topology := c.topology.Load()
	if other := memberByName(topology, c.config.Self.Name); other != nil && other.Id != c.id && memberByID(topology, c.id).GetState() == active {
		return fmt.Errorf("another member is named %s: choose another --node-name", other.Name)
	}
	if recovery == nil && !c.outdated(memberByID(topology, c.id)) {
		return nil
	}
	err := c.changeTopology(c.ctx, func(topology *clusterpb.Topology) error {
		for i, member := range topology.Members {
			if member.Id == c.id {
				topology.Members[i] = proto.CloneOf(c.config.Self)
				topology.Members[i].State = member.State
			} else if slices.Contains(recovery.GetLost(), member.Id) {
				member.State = leaving
			}
		}
		return nil
	})
	if err != nil && c.ctx.Err() == nil {
		c.logger.Warn("cannot update this node's record in the catalog yet", "error", err)
	}
	if err != nil || recovery == nil {
		return nil
	}
	return c.config.Dir.Update(func(own *clusterpb.Identity) { own.Recovery = nil })
}

func (c *Cluster) outdated(record *clusterpb.Member) bool {
	self := proto.CloneOf(c.config.Self)
	self.State, self.Incarnation = record.GetState(), record.GetIncarnation()
	return record != nil && !proto.Equal(self, record)
}
