package gateway

import (
	"context"
	"fmt"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// Replicas is how many voters a group has, given enough nodes.
	Replicas = 3
	// Under load a follower is always some entries behind.
	toleratedLag = 200
)

// WaitWhole waits until the cluster can bear the loss of any one node's disk.
// Unlike a settled cluster, it may still be spreading its leaders.
func (c *Client) WaitWhole(ctx context.Context, nodes int) (*hookwheelv1.Cluster, error) {
	return c.waitFor(ctx, func(status *hookwheelv1.Cluster) error { return CheckWhole(status, nodes) })
}

// CheckWhole says why a cluster could not bear the loss of one node's disk, or is nil.
func CheckWhole(status *hookwheelv1.Cluster, nodes int) error {
	if len(status.GetNodes()) != nodes {
		return fmt.Errorf("the cluster should have %d nodes, and has %v", nodes, status.GetNodes())
	}
	for _, node := range status.GetNodes() {
		if !node.GetReachable() || !node.GetReady() || node.GetState() != hookwheelv1.NodeState_NODE_STATE_ACTIVE {
			return fmt.Errorf("a node is not in service: %v", node)
		}
	}
	for _, group := range Groups(status) {
		voters := 0
		for _, replica := range group.GetReplicas() {
			if replica.GetDamage() != "" {
				return fmt.Errorf("a replica is damaged: %v", group)
			}
			if replica.GetCopy() == nil && replica.GetVoter() && replica.GetReachable() && replica.GetLag() <= toleratedLag {
				voters++
			}
		}
		if group.GetLeader() == "" || voters < min(nodes, Replicas) {
			return fmt.Errorf("a group lacks a leader or a voter that has caught up: %v", group)
		}
	}
	return nil
}
