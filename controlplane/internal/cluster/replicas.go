package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/identity"
	"github.com/hookwheel/hookwheel/raftlog"
)

func (c *Cluster) startCatalog() error {
	if err := c.checkNothingForgotten(); err != nil {
		return err
	}
	if err := c.repairCatalog(); err != nil {
		return err
	}
	config := c.config.Catalog.GroupConfig()
	founding := c.config.Dir.Get().Founding
	if voters := firstVoters(founding); slices.Contains(voters, c.id) && c.mayFound(catalogGroup) {
		config.Bootstrap = nodeIDs(voters)
	}
	c.peers.learn(founding.GetMembers()...)
	group, err := c.startReplica(config)
	if err != nil {
		return err
	}
	c.config.Catalog.Attach(c.host, group)
	return nil
}

// checkNothingForgotten stops a node that has lost a replica. Under its old id it would rejoin with an empty
// log, although it had acknowledged entries of that log.
func (c *Cluster) checkNothingForgotten() error {
	stored, err := c.host.Stored()
	if err != nil {
		return err
	}
	for _, id := range c.config.Dir.Get().Groups {
		group := raftlog.GroupID(id)
		if _, known := c.host.DamageTo(group); !known && !slices.Contains(stored, group) {
			return fmt.Errorf("%s: %w", groupName(group), c.host.MissingReplica(group))
		}
	}
	for _, group := range stored {
		if own := c.config.Dir.Get(); own.Recovery != nil && !slices.Contains(own.Groups, uint32(group)) {
			// A recovery chose another node's copy, and was cut short before it erased this one, which may contradict it.
			err = c.host.Remove(group)
		} else {
			// If it is not on record, it was being erased, or was made just before a crash.
			err = recordReplica(c.config.Dir, group)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// recordReplica notes that the directory must hold a replica of a group.
func recordReplica(dir *identity.Dir, id raftlog.GroupID) error {
	if slices.Contains(dir.Get().Groups, uint32(id)) {
		return nil
	}
	return dir.Update(func(own *clusterpb.Identity) { own.Groups = append(own.Groups, uint32(id)) })
}

func (c *Cluster) startReplica(config raftlog.GroupConfig) (*raftlog.Group, error) {
	group, err := c.host.Start(config)
	if err != nil {
		return nil, err
	}
	return group, recordReplica(c.config.Dir, config.ID)
}

// keepReplicas makes this node run what the topology places on it, and no more.
func (c *Cluster) keepReplicas() error {
	// This is read before the topology, so that a node which is replaying the catalog acts on no placement from
	// the past.
	current := closed(c.startup.caughtUp)
	topology, err := readTopology(c.config.Catalog)
	if err != nil {
		return err
	}
	if c.config.Network == nil && len(topology.Members) > 1 {
		return fmt.Errorf("this node is one of %d in a cluster, so it needs HOOKWHEEL_CLUSTER_SECRET", len(topology.Members))
	}
	c.peers.forget(topology.Removed)
	c.peers.learn(topology.Members...)
	c.topology.Store(topology)
	c.followVersion(topology)
	if len(topology.Members) == 0 {
		c.host.SetReplicas(catalogGroup, nodeIDs(firstVoters(c.config.Dir.Get().Founding)))
	} else {
		c.host.SetReplicas(catalogGroup, nodeIDs(controlNodes(topology.Members)))
	}
	for partition, placed := range topology.Placements {
		c.host.SetReplicas(groupOf(partition), nodeIDs(placed.Nodes))
		if err := c.keepReplica(partition, placed, current); err != nil {
			return fmt.Errorf("partition %d: %w", partition, err)
		}
	}
	return nil
}

func (c *Cluster) keepReplica(partition int, placed *clusterpb.Placement, current bool) error {
	id := groupOf(partition)
	wanted := slices.Contains(placed.Nodes, c.id)
	stored := slices.Contains(c.config.Dir.Get().Groups, uint32(id))
	switch {
	case c.host.Group(id) == nil && (stored || wanted && current):
		config := c.config.Plane.PartitionConfig(partition)
		if wanted && placed.Founding && c.mayFound(id) {
			config.Bootstrap = nodeIDs(placed.Nodes)
		}
		if _, err := c.startReplica(config); errors.Is(err, raftlog.ErrAwaitsRemoval) {
			return nil
		} else if err != nil {
			return err
		}
		c.stepDue.Send()
	case stored && !wanted && current && c.removedFrom(id):
		c.logger.Info("erasing a replica that has moved", "partition", partition)
		return erase(c.config.Dir, c.host, id)
	}
	return nil
}

// removedFrom reports whether a group's leader, too, no longer has this node as a member.
func (c *Cluster) removedFrom(id raftlog.GroupID) bool {
	_, leader := c.observe(c.topology.Load()).leader(id)
	return leader != nil && groupMember(leader, c.id) == nil
}

// erase deletes a replica. A crash in between leaves one to erase again,
// rather than the record of one that is missing.
func erase(dir *identity.Dir, host *raftlog.Host, id raftlog.GroupID) error {
	err := dir.Update(func(own *clusterpb.Identity) {
		own.Groups = slices.DeleteFunc(own.Groups, func(stored uint32) bool { return stored == uint32(id) })
	})
	if err != nil {
		return err
	}
	return host.Remove(id)
}

func placedOn(topology *clusterpb.Topology, id raftlog.GroupID) []string {
	if partition := partitionOf(id); partition >= 0 && partition < len(topology.Placements) {
		return topology.Placements[partition].Nodes
	}
	return nil
}
