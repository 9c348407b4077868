package chaos

import (
	"context"
	"fmt"

	"github.com/hookwheel/hookwheel/bench/gateway"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	replicas = 3
	// Under load a follower is always some entries behind.
	toleratedLag = 200
)

// waitWhole waits until the cluster can bear the loss of any one node's disk.
// Unlike a settled cluster, it may still be spreading its leaders.
func waitWhole(ctx context.Context, client *gateway.Client, nodes int) (status *hookwheelv1.Cluster, err error) {
	err = gateway.Until(ctx, pollInterval, func() error {
		if status, err = client.Status(ctx); err != nil {
			return err
		}
		return checkWhole(status, nodes)
	})
	return status, err
}

func checkWhole(status *hookwheelv1.Cluster, nodes int) error {
	if len(status.GetNodes()) != nodes {
		return fmt.Errorf("the cluster should have %d nodes, and has %v", nodes, status.GetNodes())
	}
	for _, node := range status.GetNodes() {
		if !node.GetReachable() || !node.GetReady() || node.GetState() != hookwheelv1.NodeState_NODE_STATE_ACTIVE {
			return fmt.Errorf("a node is not in service: %v", node)
		}
	}
	for _, group := range gateway.Groups(status) {
		voters := 0
		for _, replica := range group.GetReplicas() {
			if replica.GetVoter() && replica.GetReachable() && replica.GetLag() <= toleratedLag {
				voters++
			}
		}
		if group.GetLeader() == "" || voters < min(nodes, replicas) {
			return fmt.Errorf("a group lacks a leader or a voter that has caught up: %v", group)
		}
	}
	return nil
}
