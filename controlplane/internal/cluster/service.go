package cluster

import (
	"cmp"
	"context"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Service implements hookwheel.v1.ClusterService. The API checks who calls.
type Service struct{ cluster *Cluster }

// Service returns the cluster's part of the API.
func (c *Cluster) Service() Service { return Service{c} }

// GetCluster asks every node in contact for its state.
func (s Service) GetCluster(ctx context.Context, request *hookwheelv1.GetClusterRequest) (*hookwheelv1.GetClusterResponse, error) {
	c := s.cluster
	c.refresh(ctx)
	topology, err := readTopology(c.config.Catalog)
	if err != nil {
		return nil, err
	}
	shown := c.observe(topology).show()
	shown.Id = c.config.Dir.Get().ClusterId
	shown.Settled = shown.Settled && c.config.Table.Partitions() == len(topology.Placements)
	if request.Verify {
		for i, group := range append([]*hookwheelv1.ReplicaGroup{shown.Catalog}, shown.Partitions...) {
			c.addHashes(ctx, i-1, group)
		}
	}
	return &hookwheelv1.GetClusterResponse{Cluster: shown}, ctx.Err()
}

// DrainNode starts or ends a drain.
func (s Service) DrainNode(ctx context.Context, request *hookwheelv1.DrainNodeRequest) (*hookwheelv1.DrainNodeResponse, error) {
	state := draining
	if request.Undo {
		state = active
	}
	node, err := s.setState(ctx, request.Node, state)
	if err != nil {
		return nil, err
	}
	return &hookwheelv1.DrainNodeResponse{Node: node}, nil
}

// RemoveNode starts a removal.
func (s Service) RemoveNode(ctx context.Context, request *hookwheelv1.RemoveNodeRequest) (*hookwheelv1.RemoveNodeResponse, error) {
	node, err := s.setState(ctx, request.Node, leaving)
	if err != nil {
		return nil, err
	}
	return &hookwheelv1.RemoveNodeResponse{Node: node}, nil
}

func (s Service) setState(ctx context.Context, ref string, state hookwheelv1.NodeState) (*hookwheelv1.Node, error) {
	if !ValidName(ref) {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "node: give the name or id of a node")
	}
	var changed *clusterpb.Topology
	var member *clusterpb.Member
	err := s.cluster.changeTopology(ctx, func(topology *clusterpb.Topology) error {
		changed = topology
		member = cmp.Or(memberByID(topology, ref), memberByName(topology, ref),
			memberWhere(topology, func(m *clusterpb.Member) bool { return m.Name == ref }))
		switch {
		case member == nil:
			return connect.Errorf(connect.CodeNotFound, "node %q is not a member of the cluster", ref)
		case member.State == leaving && state != leaving:
			return connect.Errorf(connect.CodeFailedPrecondition, "node %s is being removed, which cannot be undone", member.Name)
		}
		member.State = state
		return checkStaffed(topology, member)
	})
	if err != nil {
		return nil, err
	}
	return s.cluster.observe(changed).showNode(member), nil
}

// checkStaffed refuses to let the last node of either plane go.
func checkStaffed(topology *clusterpb.Topology, going *clusterpb.Member) error {
	for _, plane := range []struct {
		name string
		runs func(*clusterpb.Member) bool
	}{{"data", runsData}, {"control", runsControl}} {
		stays := func(m *clusterpb.Member) bool { return m.State == active && plane.runs(m) }
		if plane.runs(going) && !slices.ContainsFunc(topology.Members, stays) {
			return connect.Errorf(connect.CodeFailedPrecondition, "node %s is the last active node with a %s plane: add another first", going.Name, plane.name)
		}
	}
	return nil
}

// AddPartitions returns once the new partitions can be used.
func (s Service) AddPartitions(ctx context.Context, request *hookwheelv1.AddPartitionsRequest) (*hookwheelv1.AddPartitionsResponse, error) {
	c := s.cluster
	if request.Count < 1 {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "count: it is %d, and must be at least 1", request.Count)
	}
	var total int
	err := c.changeTopology(ctx, func(topology *clusterpb.Topology) error {
		if total = len(topology.Placements) + int(request.Count); total > MaxPartitions {
			return connect.Errorf(connect.CodeInvalidArgument, "count: %d more would make %d partitions, and the limit is %d", request.Count, total, MaxPartitions)
		}
		for range request.Count {
			topology.Placements = append(topology.Placements, new(clusterpb.Placement))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*stepLimit)
	defer cancel()
	for c.config.Table.Partitions() < total && ctx.Err() == nil {
		pause(ctx, eagerInterval)
	}
	if ctx.Err() != nil || c.publish(ctx, c.config.Catalog.Index()) != nil {
		return nil, connect.Errorf(connect.CodeDeadlineExceeded, "the cluster now has %d partitions, but not all have a leader yet; they open when they do, so do not add them again", total)
	}
	return &hookwheelv1.AddPartitionsResponse{Partitions: int32(total)}, nil
}
