package chaos

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/traffic"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// electsWithin is how soon after a node's start the majority that it completes must have elected.
const electsWithin = 30 * time.Second

// replaceNode joins a new node and removes an old one. Half the time the old one
// is dead, and so cannot hand anything over.
func (f fault) replaceNode(ctx context.Context) (string, error) {
	old, dead := f.anyNode(f.smallNode, f.lastOld), f.random.IntN(2) == 0
	client := f.anyNode(old).Client
	fresh, err := f.join(ctx)
	if err != nil {
		return "", err
	}
	detail := fmt.Sprintf("%s by %s", old.Name, fresh.Name)
	if dead {
		detail, err = "dead "+detail, kill(old)
	} else {
		_, err = client.Cluster.DrainNode(ctx, &hookwheelv1.DrainNodeRequest{Node: old.Name})
	}
	if err != nil {
		return "", err
	}
	return detail, f.remove(ctx, client, old, dead)
}

// missReplacement replaces a member while another is down, and then kills a third. On three
// nodes, the majority that is left is the new member and one that has never heard of it.
func (f fault) missReplacement(ctx context.Context) (string, error) {
	old := f.anyNode(f.smallNode)
	absent := f.anyNode(old, f.leaderOf(traffic.BulkPartition))
	third := f.anyNode(old, absent)
	if err := kill(absent); err != nil {
		return "", err
	}
	fresh, err := f.join(ctx)
	if err != nil {
		return "", err
	}
	if err := f.remove(ctx, third.Client, old, false); err != nil {
		return "", err
	}
	if err := kill(third); err != nil {
		return "", err
	}
	if err := absent.Start(); err != nil {
		return "", err
	}
	detail := fmt.Sprintf("%s missed that %s replaced %s, and came back with %s down", absent.Name, fresh.Name, old.Name, third.Name)
	err = awaitLeaders(ctx, fresh.Client)
	f.elects.Expect(err == nil, func() string { return fmt.Sprintf("%s: %v", detail, err) })
	if err := revive(ctx, third); err != nil {
		return "", err
	}
	return detail, absent.WaitReady(ctx)
}

// awaitLeaders waits until every group has a leader that has committed an entry since the
// call began. A leader that has not yet noticed the loss of its majority cannot do that.
func awaitLeaders(ctx context.Context, client *gateway.Client) error {
	var first []*hookwheelv1.ReplicaGroup
	return gateway.Within(ctx, electsWithin, pollInterval, func(ctx context.Context) error {
		status, err := client.Status(ctx)
		if err != nil {
			return err
		}
		groups := gateway.Groups(status)
		if first == nil {
			first = groups
		}
		for i, group := range groups {
			// The catalog has no traffic, so it need not commit anything.
			if group.GetLeader() == "" || group.Partition != nil && group.GetCommitIndex() <= first[i].GetCommitIndex() {
				return fmt.Errorf("a group has no leader, or commits nothing: %v", group)
			}
		}
		return nil
	})
}

func (f fault) join(ctx context.Context) (*gateway.Node, error) {
	fresh, err := f.cluster.AddNode()
	if err != nil {
		return nil, err
	}
	if err := f.attach(fresh); err != nil {
		return nil, err
	}
	return fresh, revive(ctx, fresh)
}

// remove takes a node out of the cluster. One that is not dead must then stop cleanly.
func (f fault) remove(ctx context.Context, client *gateway.Client, old *gateway.Node, dead bool) error {
	err := traffic.Retry(ctx, func(ctx context.Context) error {
		_, err := client.Cluster.RemoveNode(ctx, &hookwheelv1.RemoveNodeRequest{Node: old.Name})
		return err
	})
	if err != nil {
		return fmt.Errorf("remove %s: %w", old.Name, err)
	}
	if err := old.Process().Wait(ctx); err != nil && !dead {
		return fmt.Errorf("%s did not stop cleanly on its removal: %w\n%s", old.Name, err, old.Process().LogTail())
	}
	f.balancer.Remove(old)
	f.cluster.Forget(old)
	return os.RemoveAll(old.DataDir)
}
