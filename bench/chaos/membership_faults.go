package chaos

import (
	"context"
	"fmt"
	"os"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// replaceNode joins a new node and removes an old one. Half the time the old one
// is dead, and so cannot hand anything over.
func (f fault) replaceNode(ctx context.Context) (string, error) {
	old, dead := f.anyNode(f.smallNode), f.random.IntN(2) == 0
	client := f.anyNode(old).Client
	fresh, err := f.cluster.AddNode()
	if err != nil {
		return "", err
	}
	if err := f.attach(fresh); err != nil {
		return "", err
	}
	if err := revive(ctx, fresh); err != nil {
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
	err = retry(ctx, func(ctx context.Context) error {
		_, err := client.Cluster.RemoveNode(ctx, &hookwheelv1.RemoveNodeRequest{Node: old.Name})
		return err
	})
	if err != nil {
		return "", fmt.Errorf("remove %s: %w", old.Name, err)
	}
	if err := old.Process().Wait(ctx); err != nil && !dead {
		return "", fmt.Errorf("%s did not stop cleanly on its removal: %w\n%s", old.Name, err, old.Process().LogTail())
	}
	f.balancer.remove(old)
	f.cluster.Forget(old)
	return detail, os.RemoveAll(old.DataDir)
}
