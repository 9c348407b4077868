package placement

import "slices"

// Both kinds of move go only from a node to one that has at least two fewer,
// so each makes the spread strictly more even, and none is ever undone.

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

// spreadLeaders makes the transfer that closes the widest gap.
func (p planner) spreadLeaders() (Step, bool) {
	var best Step
	widest := 1
	for _, group := range p.partitions() {
		if group.Leader == "" {
			// Its election is about to change the counts.
			if p.electing(group) {
				return Step{}, false
			}
			continue
		}
		for _, heir := range p.heirs(group) {
			if gap := p.leaders[group.Leader] - p.leaders[heir.Node]; gap > widest && p.nodes[heir.Node].Health == Steady {
				widest = gap
				best, _ = group.step(Transfer, heir.Node)
			}
		}
	}
	return best, best.Node != ""
}

func (p planner) electing(group Group) bool {
	return len(group.where(func(r Replica) bool { return r.Running })) > len(group.Replicas)/2
}

func (p planner) partitions() []Group {
	return slices.DeleteFunc(slices.Clone(p.Groups), func(group Group) bool { return group.Partition == Catalog })
}
