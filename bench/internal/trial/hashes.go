package trial

import (
	"context"
	"fmt"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// HashReplicas has the cluster hash every replica, and asks again while some
// replica gives no hash.
func HashReplicas(ctx context.Context, client *gateway.Client, nodes int) (groups []history.Group, err error) {
	const pollInterval = 100 * time.Millisecond
	err = gateway.Until(ctx, pollInterval, func() error {
		if _, err := client.WaitWhole(ctx, nodes); err != nil {
			return err
		}
		response, err := client.Cluster.GetCluster(ctx, &hookwheelv1.GetClusterRequest{Verify: true})
		if err == nil {
			groups, err = hashesOf(response.GetCluster())
		}
		return err
	})
	return groups, err
}

func hashesOf(status *hookwheelv1.Cluster) (groups []history.Group, err error) {
	for _, source := range gateway.Groups(status) {
		group := history.Group{Name: "the catalog", Hashes: map[string]string{}}
		if source.Partition != nil {
			group.Name = fmt.Sprint("partition ", source.GetPartition())
		}
		for _, replica := range source.GetReplicas() {
			if replica.GetHash() == "" {
				return nil, fmt.Errorf("%s has no hash on %s: %s", group.Name, replica.GetNode(), replica.GetHashError())
			}
			group.Hashes[replica.GetNode()] = replica.GetHash()
		}
		groups = append(groups, group)
	}
	return groups, nil
}
