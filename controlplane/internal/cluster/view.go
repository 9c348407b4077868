package cluster

import (
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/placement"
	"github.com/hookwheel/hookwheel/raftlog"
)

// view is the topology together with the latest reports.
type view struct {
	topology *clusterpb.Topology
	timing   Timing
	nodes    map[string]peer // this node too
}

func (c *Cluster) observe(topology *clusterpb.Topology) view {
	v := view{topology: topology, timing: c.config.Timing, nodes: map[string]peer{}}
	for _, known := range c.peers.list() {
		v.nodes[known.member.Id] = known
	}
	self := peer{member: c.config.Self, report: c.report(), reachable: true, heardAt: time.Now()}
	if fit(self.report) {
		self.fitSince = c.startup.readyAt
	}
	v.nodes[c.id] = self
	return v
}

// replica returns a reachable node's report on a group, or nil.
func (v view) replica(node string, group raftlog.GroupID) *clusterpb.GroupReport {
	if known := v.nodes[node]; known.reachable {
		return groupIn(known.report, group)
	}
	return nil
}

// leader returns the reachable node that leads a group in the highest term.
func (v view) leader(group raftlog.GroupID) (id string, report *clusterpb.GroupReport) {
	for node := range v.nodes {
		if replica := v.replica(node, group); replica.GetLeading() && replica.Term > report.GetTerm() {
			id, report = node, replica
		}
	}
	return id, report
}

// membership returns the leader's report on a group, or else the most advanced.
func (v view) membership(group raftlog.GroupID) *clusterpb.GroupReport {
	_, best := v.leader(group)
	if best != nil {
		return best
	}
	for node := range v.nodes {
		if replica := v.replica(node, group); replica.GetAppliedIndex() > best.GetAppliedIndex() {
			best = replica
		}
	}
	return best
}

// load returns the median of the replicas' loads, since one that has just started reports too little, and one
// that is catching up too much.
func (v view) load(group raftlog.GroupID) float64 {
	var loads []float64
	for node := range v.nodes {
		if replica := v.replica(node, group); replica != nil {
			loads = append(loads, replica.Load)
		}
	}
	if slices.Sort(loads); len(loads) == 0 {
		return 0
	}
	return loads[len(loads)/2]
}

func groupMember(report *clusterpb.GroupReport, node string) *clusterpb.GroupMember {
	for _, member := range report.GetMembers() {
		if member.Node == node {
			return member
		}
	}
	return nil
}

// replicaNodes returns the nodes that have, or are to have, a replica of a group.
func (v view) replicaNodes(group raftlog.GroupID) []string {
	nodes := slices.Clone(placedOn(v.topology, group))
	if group == catalogGroup {
		for _, member := range v.topology.Members {
			nodes = append(nodes, member.Id)
		}
	}
	for _, member := range v.membership(group).GetMembers() {
		if !slices.Contains(nodes, member.Node) {
			nodes = append(nodes, member.Node)
		}
	}
	return nodes
}

// plan converts the view into the planner's input.
func (v view) plan() placement.Cluster {
	var cluster placement.Cluster
	for _, member := range v.topology.Members {
		node := placement.Node{ID: member.Id, Data: runsData(member), Control: runsControl(member), Health: v.health(member.Id)}
		node.DiskLow = v.nodes[member.Id].report.GetDiskLow()
		switch member.State {
		case draining:
			node.Intent = placement.Drain
		case leaving:
			node.Intent = placement.Leave
		}
		cluster.Nodes = append(cluster.Nodes, node)
	}
	for partition := placement.Catalog; partition < len(v.topology.Placements); partition++ {
		group := v.group(partition)
		cluster.Groups = append(cluster.Groups, group)
		for _, replica := range group.Replicas {
			// A recovery can leave Raft with a member that the catalog never had.
			if !slices.ContainsFunc(cluster.Nodes, func(n placement.Node) bool { return n.ID == replica.Node }) {
				cluster.Nodes = append(cluster.Nodes, placement.Node{ID: replica.Node, Intent: placement.Leave})
			}
		}
	}
	return cluster
}

func (v view) health(id string) placement.Health {
	switch known, ok := v.nodes[id]; {
	case !ok:
		return placement.Down
	case !known.reachable && time.Since(known.heardAt) > v.timing.Lost && time.Since(known.knownAt) > v.timing.Lost:
		return placement.Lost
	case !known.reachable || known.report.GetStopping():
		return placement.Down
	case known.fitSince.IsZero() || time.Since(known.fitSince) < v.timing.Steady:
		return placement.Up
	}
	return placement.Steady
}

func (v view) group(partition int) placement.Group {
	id := groupOf(partition)
	leader, report := v.leader(id)
	group := placement.Group{Partition: partition, Leader: leader, Load: v.load(id), LedFor: time.Duration(report.GetLedForMs()) * time.Millisecond}
	for _, node := range v.replicaNodes(id) {
		replica := placement.Replica{Node: node, Running: v.replica(node, id) != nil && v.health(node) >= placement.Up}
		if member := groupMember(report, node); member != nil {
			replica.Suffrage, replica.Current = placement.Nonvoter, replica.Running && member.Current
			if member.Voter {
				replica.Suffrage = placement.Voter
			}
		}
		group.Replicas = append(group.Replicas, replica)
	}
	return group
}
