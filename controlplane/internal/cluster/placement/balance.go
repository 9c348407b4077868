package placement

import (
	"slices"
	"time"
)

// Each move makes the spread strictly more even, so none is undone while the loads stay as they are.
const (
	// idleWeight is what leading a partition counts for beside its load. It spreads idle partitions by their number.
	idleWeight = 100
	// loadMargin is the share of a node's load that a move must gain, so that noise in the loads moves nothing.
	loadMargin = 0.15
	// shortestLead is how long a busy partition stays with a new leader, which lets the loads show the last move.
	shortestLead = 30 * time.Second
)

func (g Group) weight() float64 { return idleWeight + g.Load }

// Busy reports whether a group has enough traffic for a change of its leader to be felt.
func (g Group) Busy() bool { return g.Load > idleWeight }

// spreadReplicas starts moving one replica to an emptier node. Repair finishes
// the move: it promotes the new replica and drops the fullest node's.
func (p planner) spreadReplicas() (Step, bool) {
	if slices.ContainsFunc(p.Groups, p.unsettled) {
		return Step{}, false
	}
	var best Step
	for _, group := range p.partitions() {
		for _, id := range p.candidates(group) {
			better := best.Node == "" || p.replicas[id] < p.replicas[best.Node]
			if better && p.nodes[id].Health == Steady && p.evensLoad(group, id, p.replicas[id]) {
				best, _ = group.step(Place, id)
			}
		}
	}
	return best, best.Node != ""
}

// unsettled reports whether a partition is electing, moving or catching up.
func (p planner) unsettled(group Group) bool {
	return group.Partition != Catalog && (group.Leader == "" || slices.ContainsFunc(group.Replicas, func(r Replica) bool {
		return r.Suffrage != Voter || !r.Current
	}))
}

// spreadLeaders makes the transfer that most lowers the weight of the busier of two nodes.
func (p planner) spreadLeaders() (Step, bool) {
	var best Step
	bestGain := 0.0
	for _, group := range p.partitions() {
		if group.Leader == "" {
			// Its election is about to change the counts.
			if p.electing(group) {
				return Step{}, false
			}
			continue
		}
		if group.Busy() && group.LedFor < shortestLead {
			continue
		}
		from := p.leads[group.Leader]
		margin := idleWeight/2 + loadMargin*p.measured(group.Leader)
		for _, successor := range p.successors(group) {
			// This is how far the successor would stay below what the leader has now.
			room := from - p.leads[successor.Node] - group.weight()
			if gain := min(room, group.weight()); room > margin && gain > bestGain && p.nodes[successor.Node].Health == Steady {
				bestGain = gain
				best, _ = group.step(Transfer, successor.Node)
			}
		}
	}
	return best, best.Node != ""
}

// measured returns the load of the partitions that a node leads.
func (p planner) measured(node string) (load float64) {
	for _, group := range p.Groups {
		if group.Leader == node && group.Partition != Catalog {
			load += group.Load
		}
	}
	return load
}

func (p planner) electing(group Group) bool {
	return len(group.where(func(r Replica) bool { return r.Running })) > len(group.Replicas)/2
}

func (p planner) partitions() []Group {
	return slices.DeleteFunc(slices.Clone(p.Groups), func(group Group) bool { return group.Partition == Catalog })
}
