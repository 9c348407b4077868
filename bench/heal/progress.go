package heal

import (
	"slices"

	"github.com/hookwheel/hookwheel/bench/gateway"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// progress follows a node that has come back, from one status of the cluster to the next.
type progress struct {
	name string
	// formerID is the id that a wiped node had. Its replicas are listed until they are replaced.
	formerID string
	status   *hookwheelv1.Cluster
	// level says for each of gateway.Groups whether the node has become a level voter of it.
	level [1 + partitions]bool
}

// observe counts a voter as level once it has applied all that was committed at the
// status before. Under load, no follower ever has the very latest entry.
func (p *progress) observe(status *hookwheelv1.Cluster) {
	if len(status.GetPartitions()) != partitions {
		return
	}
	if p.status != nil {
		before := gateway.Groups(p.status)
		for i, group := range gateway.Groups(status) {
			replica := p.replicaIn(group)
			if before[i].GetLeader() != "" && replica.GetVoter() && replica.GetReachable() && replica.GetCopy() == nil &&
				replica.GetAppliedIndex() >= before[i].GetCommitIndex() {
				p.level[i] = true
			}
		}
	}
	p.status = status
}

func (p *progress) replicaIn(group *hookwheelv1.ReplicaGroup) *hookwheelv1.Replica {
	for _, replica := range group.GetReplicas() {
		if replica.GetNode() == p.name && (p.formerID == "" || replica.GetNodeId() != p.formerID) {
			return replica
		}
	}
	return nil
}

func (p *progress) done() bool { return !slices.Contains(p.level[:], false) }

func (p *progress) levelIn(partition int) bool { return p.level[1+partition] }

// victim names another node that leads a partition in which this one is level, if there is such a node.
func (p *progress) victim() string {
	for i, group := range p.status.GetPartitions() {
		if leader := group.GetLeader(); p.levelIn(i) && leader != "" && leader != p.name {
			return leader
		}
	}
	return ""
}

// midway reports whether the node is still behind in some partition. For a wiped
// node, a part of that partition's files must have been copied.
func (p *progress) midway() bool {
	for i, group := range p.status.GetPartitions() {
		if !p.levelIn(i) && (p.formerID == "" || p.replicaIn(group).GetCopy().GetDoneBytes() > 0) {
			return true
		}
	}
	return false
}
