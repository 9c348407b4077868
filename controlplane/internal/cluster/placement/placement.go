// Package placement decides where a cluster's replicas and leaders belong. It
// is a pure function from what the cluster looks like to the one step to take
// next, so it remembers nothing and any node can take over from another.
package placement

import (
	"fmt"
	"slices"
	"time"
)

// Copies is the number of voters that a group has once there are enough nodes.
const Copies = 3

// Catalog is the Partition of the catalog's group.
const Catalog = -1

// Intent is what the operator wants of a node.
type Intent int

// A node stays, gives up what others can take, or gives up everything.
const (
	Stay Intent = iota
	Drain
	Leave
)

// Health is how a node has been answering, from worst to best.
type Health int

const (
	// Lost has been silent for so long that its replicas are rebuilt elsewhere.
	Lost Health = iota
	// Down is silent or stopping, and expected back.
	Down
	// Up answers.
	Up
	// Steady has been ready for long enough to be given work for balance alone.
	Steady
)

// Node is a member of the cluster.
type Node struct {
	ID            string
	Data, Control bool
	Intent        Intent
	Health        Health
	// DiskLow says that it has no room for another copy.
	DiskLow bool
}

// Suffrage is a replica's standing in its Raft group.
type Suffrage int

const (
	// Outside is placed on its node, but not a member of the Raft group.
	Outside Suffrage = iota
	// Nonvoter receives the log.
	Nonvoter
	// Voter counts towards the majority.
	Voter
)

// Replica is one node's copy of a group.
type Replica struct {
	Node     string
	Suffrage Suffrage
	// Running says that the node answers and has started the replica.
	Running bool
	// Current says that it runs and keeps up with the leader.
	Current bool
}

// Group is the catalog or a partition. Every member of the cluster has a
// replica of the catalog.
type Group struct {
	Partition int
	// Leader is empty if none is known; suffrages then mean nothing.
	Leader   string
	Replicas []Replica
	// Load is its recent work in a second, in commands, and LedFor how long its leader has led.
	Load   float64
	LedFor time.Duration
}

// Cluster is everything that a decision depends on.
type Cluster struct {
	Nodes  []Node
	Groups []Group
}

// Action is a kind of step.
type Action string

// The actions. A replica is placed, added and promoted, and later removed and
// unplaced, so its node never erases a log that the group still counts on.
const (
	Found    Action = "found"    // start every partition that has no replica
	Place    Action = "place"    // have the node start an empty replica
	Add      Action = "add"      // make it a non-voter
	Promote  Action = "promote"  // make it a voter
	Transfer Action = "transfer" // make it the leader
	Demote   Action = "demote"   // make it a non-voter again
	Remove   Action = "remove"   // take it out of the Raft group
	Unplace  Action = "unplace"  // have the node erase it
	Retire   Action = "retire"   // end the membership of a node that holds nothing
)

// Step is one change to one group, except that taking a Found step founds all partitions that need it.
type Step struct {
	Action    Action
	Partition int
	// Node is the node concerned; for Found, the first of the Founders.
	Node string
}

func (s Step) String() string {
	return fmt.Sprintf("%s %s in %s", s.Action, s.Node, GroupName(s.Partition))
}

// GroupName names a group for people.
func GroupName(partition int) string {
	if partition == Catalog {
		return "the catalog"
	}
	return fmt.Sprintf("partition %d", partition)
}

// Steps returns the next step of each group that needs repair, or else at most
// one that improves the balance. Take one, then look at the cluster again; the
// others are there so that a step which keeps failing delays only its group. To
// take several transfers together, enter each in the Cluster and call Steps again.
func Steps(cluster Cluster) []Step {
	p := newPlanner(cluster)
	var steps []Step
	for _, group := range cluster.Groups {
		if step, ok := p.repair(group); ok {
			steps = append(steps, step)
		}
	}
	if len(steps) > 0 {
		return steps
	}
	for _, next := range []func() (Step, bool){p.retire, p.spreadReplicas, p.spreadLeaders} {
		if step, ok := next(); ok {
			return []Step{step}
		}
	}
	return nil
}

// Founders returns the first voters of a new partition: the least loaded data
// nodes, three of them or else one, since two voters survive no failure either.
// There is nothing to copy yet, so a node that is low on disk serves if need be.
func Founders(cluster Cluster) []string {
	p := newPlanner(cluster)
	candidates := append(p.candidates(Group{}), p.available(Group{}, true)...)
	if len(candidates) < Copies {
		return candidates[:min(len(candidates), 1)]
	}
	return candidates[:Copies]
}

// Successor returns the voter to which a group's leader should hand over before it
// stops, or "" if none could take over.
func Successor(cluster Cluster, group Group) string {
	successors := newPlanner(cluster).successors(group)
	if len(successors) == 0 {
		successors = group.where(func(r Replica) bool { return r.Suffrage == Voter && r.Current && r.Node != group.Leader })
	}
	if len(successors) == 0 {
		return ""
	}
	return successors[0].Node
}

// planner indexes a Cluster.
type planner struct {
	Cluster
	nodes map[string]Node
	// replicas counts each node's partitions. The catalog is too light to count.
	replicas map[string]int
	// leads is the weight of the partitions that each node leads.
	leads map[string]float64
}

func newPlanner(cluster Cluster) planner {
	p := planner{Cluster: cluster, nodes: map[string]Node{}, replicas: map[string]int{}, leads: map[string]float64{}}
	for _, node := range cluster.Nodes {
		p.nodes[node.ID] = node
	}
	for _, group := range cluster.Groups {
		if group.Partition == Catalog {
			continue
		}
		p.leads[group.Leader] += group.weight()
		for _, replica := range group.Replicas {
			p.replicas[replica.Node]++
		}
	}
	return p
}

// belongs reports whether a node has the role for a group, is staying in the cluster and is not lost.
func (p planner) belongs(group Group, id string) bool {
	node := p.nodes[id]
	hasRole := node.Data
	if group.Partition == Catalog {
		hasRole = node.Control
	}
	return hasRole && node.Intent == Stay && node.Health != Lost
}

// candidates returns the nodes that could take a new replica of a partition,
// least loaded first.
func (p planner) candidates(group Group) []string { return p.available(group, false) }

func (p planner) available(group Group, diskLow bool) []string {
	var ids []string
	for _, node := range p.Nodes {
		if p.belongs(group, node.ID) && node.Health >= Up && node.DiskLow == diskLow && !group.has(node.ID) {
			ids = append(ids, node.ID)
		}
	}
	slices.SortStableFunc(ids, func(a, b string) int { return p.replicas[a] - p.replicas[b] })
	return ids
}

func (g Group) has(node string) bool {
	return slices.ContainsFunc(g.Replicas, func(r Replica) bool { return r.Node == node })
}

func (g Group) where(match func(Replica) bool) []Replica {
	return slices.DeleteFunc(slices.Clone(g.Replicas), func(r Replica) bool { return !match(r) })
}

func (g Group) step(action Action, node string) (Step, bool) {
	return Step{Action: action, Partition: g.Partition, Node: node}, true
}
