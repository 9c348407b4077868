package placement

import (
	"cmp"
	"slices"
)

// repair returns the step that brings a group nearer to three voters on nodes
// that are staying.
func (p planner) repair(group Group) (Step, bool) {
	if len(group.Replicas) == 0 {
		if founders := Founders(p.Cluster); len(founders) > 0 {
			return group.step(Found, founders[0])
		}
	}
	if group.Leader == "" {
		return Step{}, false
	}
	rules := []func(Group) (Step, bool){p.moveLeader, p.dropNonvoter, p.promote, p.dropVoter, p.add, p.place}
	for _, rule := range rules {
		if step, ok := rule(group); ok {
			return step, true
		}
	}
	return Step{}, false
}

func (p planner) moveLeader(group Group) (Step, bool) {
	if p.belongs(group, group.Leader) {
		return Step{}, false
	}
	return p.handOver(group)
}

// handOver moves the leadership to the staying voter that leads least.
func (p planner) handOver(group Group) (Step, bool) {
	successors := p.successors(group)
	if len(successors) == 0 {
		return Step{}, false
	}
	return group.step(Transfer, successors[0].Node)
}

func (p planner) successors(group Group) []Replica {
	successors := group.where(func(r Replica) bool {
		return r.Suffrage == Voter && r.Current && r.Node != group.Leader && p.belongs(group, r.Node)
	})
	slices.SortStableFunc(successors, func(a, b Replica) int { return cmp.Compare(p.leads[a.Node], p.leads[b.Node]) })
	return successors
}

// dropNonvoter gets rid of a replica that has no vote and no prospect of one.
func (p planner) dropNonvoter(group Group) (Step, bool) {
	for _, replica := range group.Replicas {
		switch {
		case replica.Suffrage == Voter || p.needs(group, replica):
		case replica.Suffrage == Nonvoter:
			return group.step(Remove, replica.Node)
		case group.Partition != Catalog:
			return group.step(Unplace, replica.Node)
		}
	}
	return Step{}, false
}

// needs reports whether a replica without a vote should exist.
func (p planner) needs(group Group, replica Replica) bool {
	node := p.nodes[replica.Node]
	if group.Partition == Catalog {
		// A leaving node learns from the catalog what to hand over, so it gives up its replica of the catalog last.
		return node.Intent != Leave || p.replicas[node.ID] > 0
	}
	if !p.belongs(group, node.ID) {
		return replica.Suffrage == Nonvoter && p.keepsCopy(group, node.ID)
	}
	if node.DiskLow && !replica.Current && len(p.candidates(group)) > 0 {
		return false // It cannot catch up, and another could.
	}
	if len(p.stayingVoters(group)) < Copies {
		return true
	}
	return node.Health >= Up && p.evensLoad(group, node.ID, p.replicas[node.ID]-1)
}

// keepsCopy reports whether a draining node holds a copy that others cannot yet
// make up for.
func (p planner) keepsCopy(group Group, id string) bool {
	node := p.nodes[id]
	return node.Data && node.Intent == Drain && len(p.stayingVoters(group)) < Copies
}

// evensLoad reports whether a node with so many other replicas would be a
// better place for the partition than one of its voters.
func (p planner) evensLoad(group Group, id string, load int) bool {
	return slices.ContainsFunc(p.stayingVoters(group), func(r Replica) bool {
		return r.Node != id && p.replicas[r.Node] > load+1
	})
}

func (p planner) stayingVoters(group Group) []Replica {
	return group.where(func(r Replica) bool { return r.Suffrage == Voter && p.belongs(group, r.Node) })
}

func (p planner) promote(group Group) (Step, bool) {
	ready := group.where(func(r Replica) bool { return r.Suffrage == Nonvoter && r.Current && p.belongs(group, r.Node) })
	staying, voters := len(p.stayingVoters(group)), len(group.voters())
	switch {
	case len(ready) == 0 || staying > Copies:
		return Step{}, false
	case staying == Copies && group.Partition == Catalog:
		return Step{}, false
	case voters == 1 && staying == 1 && len(ready) < Copies-1:
		// With two voters, the failure of either would stop the group.
		return Step{}, false
	}
	return group.step(Promote, ready[0].Node)
}

// dropVoter takes the vote from a replica that the group can do without.
func (p planner) dropVoter(group Group) (Step, bool) {
	for _, replica := range p.spareVoters(group) {
		switch {
		case !group.survivesWithout(replica.Node):
		case replica.Node == group.Leader:
			return p.handOver(group)
		case group.Partition == Catalog || p.keepsCopy(group, replica.Node):
			return group.step(Demote, replica.Node)
		default:
			return group.step(Remove, replica.Node)
		}
	}
	return Step{}, false
}

func (p planner) spareVoters(group Group) []Replica {
	staying := p.stayingVoters(group)
	if len(staying) > Copies {
		return []Replica{slices.MinFunc(staying, func(a, b Replica) int { return p.worth(group, a) - p.worth(group, b) })}
	}
	full := len(staying) == Copies
	replaceable := p.replaceable(group)
	return group.where(func(r Replica) bool {
		node := p.nodes[r.Node]
		switch {
		case r.Suffrage != Voter || p.belongs(group, r.Node):
			return false
		case node.Intent == Leave:
			return full || node.Health < Up || !replaceable
		case node.Intent == Drain:
			// A group with fewer than three voters survives no failure, with this voter or without it.
			return full || len(group.voters()) < Copies && !replaceable
		default:
			return full
		}
	})
}

// worth is lowest for the voter to drop when there is one too many. That is one that lags, or else the one on
// the fullest node. In a tie, the leader stays.
func (p planner) worth(group Group, replica Replica) int {
	worth := -2 * p.replicas[replica.Node]
	if replica.Node == group.Leader {
		worth++
	}
	if !replica.Current {
		worth -= 2 * (len(p.Groups) + 1)
	}
	return worth
}

// replaceable reports whether a node that answers could still become a voter.
func (p planner) replaceable(group Group) bool {
	voters := Group{Replicas: group.voters()}
	return slices.ContainsFunc(p.Nodes, func(node Node) bool {
		return p.belongs(group, node.ID) && node.Health >= Up && !voters.has(node.ID)
	})
}

func (p planner) add(group Group) (Step, bool) {
	for _, replica := range group.Replicas {
		if replica.Suffrage == Outside && replica.Running && p.needs(group, replica) {
			return group.step(Add, replica.Node)
		}
	}
	return Step{}, false
}

func (p planner) place(group Group) (Step, bool) {
	staying := group.where(func(r Replica) bool { return p.belongs(group, r.Node) })
	candidates := p.candidates(group)
	if len(staying) >= Copies || len(candidates) == 0 {
		return Step{}, false
	}
	return group.step(Place, candidates[0])
}

// retire ends the membership of a leaving node once no group counts on it.
func (p planner) retire() (Step, bool) {
	for _, node := range p.Nodes {
		uses := func(group Group) bool {
			if group.Partition != Catalog {
				return group.has(node.ID)
			}
			return group.Leader == "" || len(group.where(func(r Replica) bool { return r.Node == node.ID && r.Suffrage != Outside })) > 0
		}
		if node.Intent == Leave && !slices.ContainsFunc(p.Groups, uses) {
			return Step{Action: Retire, Partition: Catalog, Node: node.ID}, true
		}
	}
	return Step{}, false
}

func (g Group) voters() []Replica {
	return g.where(func(r Replica) bool { return r.Suffrage == Voter })
}

// survivesWithout reports whether the other voters have a majority that keeps up.
func (g Group) survivesWithout(node string) bool {
	others := g.where(func(r Replica) bool { return r.Suffrage == Voter && r.Node != node })
	current := Group{Replicas: others}.where(func(r Replica) bool { return r.Current })
	return len(current) > len(others)/2
}
