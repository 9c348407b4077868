package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/placement"
	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/raftlog"
)

// A node that has found damage starts again with the damaged replicas closed. For each, it
// asks the group's leader to remove it. A commit of that shows that a majority is at work
// without it, so only then is the replica erased. The planner finds an empty replica that
// is placed but is no member, and adds and promotes it like any new one.

// loneTimeouts is how many times Timing.Timeout a node with a damaged catalog waits to hear from any other
// node.
const loneTimeouts = 15

// damage returns why each of this node's replicas that is damaged does not run.
func (c *Cluster) damage() map[uint32]string {
	var causes map[uint32]string
	for _, id := range c.config.Dir.Get().Groups {
		if c.host.Group(raftlog.GroupID(id)) != nil {
			continue // It was not damaged when it started, and damage that is found later stops the node.
		}
		if damage, found := c.host.DamageTo(raftlog.GroupID(id)); found {
			if causes == nil {
				causes = map[uint32]string{}
			}
			causes[id] = damage.Cause
		}
	}
	return causes
}

// mayFound reports whether this node may bootstrap a group with an empty replica. It may not once it has had a
// damaged one.
func (c *Cluster) mayFound(id raftlog.GroupID) bool {
	return !slices.Contains(c.config.Dir.Get().DamagedGroups, uint32(id))
}

// repairCatalog notes all damaged replicas, and returns once the catalog's can start.
func (c *Cluster) repairCatalog() error {
	damage := c.damage()
	for id, cause := range damage {
		c.logger.Error("repairing a damaged replica from its peers", "group", groupName(raftlog.GroupID(id)), "cause", cause)
		if !c.mayFound(raftlog.GroupID(id)) {
			continue
		}
		if err := c.config.Dir.Update(func(own *clusterpb.Identity) { own.DamagedGroups = append(own.DamagedGroups, id) }); err != nil {
			return err
		}
	}
	cause, damaged := damage[uint32(catalogGroup)]
	if !damaged {
		return nil
	}
	began := time.Now()
	return c.await(func() (lacking string, _ error) {
		// The topology cannot be read, but the other members keep asking for this node's report.
		c.askEach(func(peer) bool { return true }, func(id string) { c.poll(c.ctx, id) })
		if len(c.peers.list()) == 0 && time.Since(began) > loneTimeouts*c.config.Timing.Timeout {
			return "", unrepairable(cause)
		}
		if err := c.leaveGroup(catalogGroup); err != nil {
			return fmt.Sprintf("its copy of the catalog is damaged, and cannot be repaired yet: %v", err), nil
		}
		return "", c.eraseDamaged(catalogGroup)
	})
}

func unrepairable(cause string) error {
	return fmt.Errorf("%w, and no other node has a copy to repair it from: %s", raftlog.ErrDamaged, cause)
}

// repairPartitions returns once no replica is damaged.
func (c *Cluster) repairPartitions() error {
	for warnedAt := time.Now(); ; {
		damage := c.damage()
		if len(damage) == 0 {
			return nil
		}
		warn := time.Since(warnedAt) > waitingLogEvery
		for group, cause := range damage {
			id := raftlog.GroupID(group)
			if slices.Equal(placedOn(c.topology.Load(), id), []string{c.id}) && c.CaughtUp() == nil {
				return unrepairable(cause)
			}
			if err := c.leaveGroup(id); err == nil {
				if err := c.eraseDamaged(id); err != nil {
					return err
				}
			} else if warn {
				warnedAt = time.Now()
				c.logger.Warn("cannot repair a damaged replica yet, and keeps its files", "partition", partitionOf(id), "error", err)
			}
		}
		if !clock.Sleep(c.ctx, c.config.Timing.Report) {
			return nil
		}
	}
}

// leaveGroup returns nil once a group has committed that this node is no member of it.
func (c *Cluster) leaveGroup(id raftlog.GroupID) error {
	leader, report := c.observe(c.topology.Load()).leader(id)
	if report == nil {
		return errors.New("the other replicas have no leader")
	}
	ctx, cancel := context.WithTimeout(c.ctx, stepLimit)
	defer cancel()
	return c.call(ctx, leader, callChange, &clusterpb.Change{Group: uint32(id), Action: string(placement.Remove), Node: c.id, Members: report.Members}, nil)
}

func (c *Cluster) eraseDamaged(id raftlog.GroupID) error {
	c.logger.Info("erasing a damaged replica, which its peers will fill again", "group", groupName(id))
	defer c.replicasDue.Send()
	return erase(c.config.Dir, c.host, id)
}
