package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/placement"
	"github.com/hookwheel/hookwheel/raftlog"
)

// transferQuiesce is how long a transfer waits for the attempts under way. The
// partition starts no others meanwhile, so one hanging recipient must not be
// waited out; the new leader repeats what is cut off.
const transferQuiesce = 3 * time.Second

func (c *Cluster) answerChange(ctx context.Context, _ raftlog.Peer, change *clusterpb.Change) (proto.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	return nil, c.applyChange(ctx, change)
}

// applyChange changes a group that this node leads.
func (c *Cluster) applyChange(ctx context.Context, change *clusterpb.Change) error {
	group := c.host.Group(raftlog.GroupID(change.Group))
	if group == nil || !group.Leading() {
		return raftlog.ErrNotLeader
	}
	same := func(is raftlog.Member, was *clusterpb.GroupMember) bool {
		return string(is.ID) == was.Node && is.Voter == was.Voter
	}
	if !slices.EqualFunc(group.Status().Members, change.Members, same) {
		return errStaleStep
	}
	node := raftlog.NodeID(change.Node)
	switch placement.Action(change.Action) {
	case placement.Add:
		return group.AddNonvoter(ctx, node)
	case placement.Promote:
		return group.Promote(ctx, node)
	case placement.Demote:
		return group.Demote(ctx, node)
	case placement.Remove:
		return group.RemoveMember(ctx, node)
	case placement.Transfer:
		limited, cancel := context.WithTimeout(ctx, transferQuiesce)
		defer cancel()
		defer c.quiesce(limited, group.ID())()
		return group.TransferLeadership(ctx, node)
	}
	return fmt.Errorf("this node does not know the action %q", change.Action)
}

func (c *Cluster) quiesce(ctx context.Context, id raftlog.GroupID) (resume func()) {
	if id == catalogGroup {
		return func() {}
	}
	return c.config.Plane.Quiesce(ctx, partitionOf(id))
}
