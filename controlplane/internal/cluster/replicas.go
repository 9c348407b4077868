package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/identity"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/placement"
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
	group, err := c.host.Start(config)
	if err != nil {
		return err
	}
	if err := recordReplicas(c.config.Dir, catalogGroup); err != nil {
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
			err = recordReplicas(c.config.Dir, group)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// recordReplicas notes that the directory must hold replicas of some groups.
func recordReplicas(dir *identity.Dir, ids ...raftlog.GroupID) error {
	var missing []uint32
	for _, id := range ids {
		if !slices.Contains(dir.Get().Groups, uint32(id)) {
			missing = append(missing, uint32(id))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return dir.Update(func(own *clusterpb.Identity) { own.Groups = append(own.Groups, missing...) })
}

// startsAtOnce is how many replicas start together. A start mostly waits for the disk.
const startsAtOnce = 32

// startPartitions starts and records replicas, except those that are damaged.
func (c *Cluster) startPartitions(configs []raftlog.GroupConfig) error {
	for some := range slices.Chunk(configs, startsAtOnce) {
		var started []raftlog.GroupID
		for i, err := range c.host.StartAll(some) {
			if err == nil {
				started = append(started, some[i].ID)
			} else if !errors.Is(err, raftlog.ErrAwaitsRemoval) {
				return fmt.Errorf("partition %d: %w", partitionOf(some[i].ID), err)
			}
		}
		if err := recordReplicas(c.config.Dir, started...); err != nil {
			return err
		}
		if len(started) > 0 {
			c.stepDue.Send()
		}
	}
	return nil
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
	c.host.ExpectReplicas(expectedReplicas(topology, c.id))
	var due []raftlog.GroupConfig
	for partition, placed := range topology.Placements {
		id := groupOf(partition)
		c.host.SetReplicas(id, nodeIDs(placed.Nodes))
		wanted := slices.Contains(placed.Nodes, c.id)
		stored := slices.Contains(c.config.Dir.Get().Groups, uint32(id))
		switch {
		case c.host.Group(id) == nil && (stored || wanted && current):
			config := c.config.Plane.PartitionConfig(partition)
			if wanted && placed.Founding && c.mayFound(id) {
				config.Bootstrap = nodeIDs(placed.Nodes)
			}
			due = append(due, config)
		case stored && !wanted && current && c.removedFrom(id):
			c.logger.Info("erasing a replica that has moved", "partition", partition)
			if err := erase(c.config.Dir, c.host, id); err != nil {
				return fmt.Errorf("partition %d: %w", partition, err)
			}
		}
	}
	return c.startPartitions(due)
}

// expectedReplicas returns how many partitions a node has, or will have once they are balanced if that is more.
func expectedReplicas(topology *clusterpb.Topology, node string) int {
	placed, dataNodes := 0, 0
	for _, replicas := range topology.Placements {
		if slices.Contains(replicas.Nodes, node) {
			placed++
		}
	}
	for _, member := range topology.Members {
		if runsData(member) && member.State == active {
			dataNodes++
		}
	}
	return max(placed, len(topology.Placements)*placement.Copies/max(dataNodes, placement.Copies))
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
