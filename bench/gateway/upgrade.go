package gateway

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// The cluster's version while a member runs OldCommit, and once none does.
const (
	OldVersion = 1
	NewVersion = 2
)

const versionPollInterval = 50 * time.Millisecond

var (
	directoryRefusal = regexp.MustCompile(`newer version`)
	joinRefusal      = regexp.MustCompile(`(?i)(newer|cluster) version|upgrade`)
)

// Stop sends SIGTERM, and fails unless the node then exits cleanly.
func (n *Node) Stop(ctx context.Context) error {
	if err := n.Process().Terminate(ctx); err != nil {
		return fmt.Errorf("%s did not stop cleanly on SIGTERM: %w\n%s", n.Name, err, n.Process().LogTail())
	}
	return nil
}

// Switch stops the node cleanly, starts it with a binary, which may be the one
// that it had, and waits until it is ready.
func (n *Node) Switch(ctx context.Context, binary string) error {
	if err := n.Stop(ctx); err != nil {
		return err
	}
	n.Binary = binary
	return n.Restart(ctx)
}

// WaitVersion waits until every node says that the cluster has that version.
func (c *Cluster) WaitVersion(ctx context.Context, version uint32) error {
	return Until(ctx, versionPollInterval, func() error {
		for _, node := range c.Nodes {
			status, err := node.Client.Status(ctx)
			if err != nil {
				return err
			}
			if status.GetVersion() != version {
				return fmt.Errorf("%s gives the cluster's version as %d, not %d", node.Name, status.GetVersion(), version)
			}
		}
		return nil
	})
}

// CheckRefusedOnDirectory starts an old binary on a stopped node's directory. It fails
// unless that exits with an error that blames the version. The node is left stopped.
func (n *Node) CheckRefusedOnDirectory(ctx context.Context, oldBinary string) error {
	own := n.Binary
	n.Binary = oldBinary
	err := n.Start()
	n.Binary = own
	if err != nil {
		return err
	}
	defer n.Kill()
	process := n.Process()
	if process.Wait(ctx) == nil || process.Running() || !directoryRefusal.MatchString(process.Log()) {
		return fmt.Errorf("the old binary did not fail on the directory of %s with %q:\n%s", n.Name, directoryRefusal, process.LogTail())
	}
	return nil
}

// CheckRefusedOnJoining starts an empty node with an old binary. It fails unless that
// node logs a refusal that blames the version, and does not become a member.
func (c *Cluster) CheckRefusedOnJoining(ctx context.Context, oldBinary string) error {
	joiner, err := c.AddNode()
	if err != nil {
		return err
	}
	defer c.Forget(joiner)
	joiner.Binary = oldBinary
	if err := joiner.Start(); err != nil {
		return err
	}
	err = Until(ctx, versionPollInterval, func() error {
		if !joinRefusal.MatchString(joiner.Process().Log()) {
			return fmt.Errorf("the old binary logged no refusal that matches %q:\n%s", joinRefusal, joiner.Process().LogTail())
		}
		return nil
	})
	if err != nil {
		return err
	}
	status, err := c.Nodes[0].Client.Status(ctx)
	if slices.ContainsFunc(status.GetNodes(), func(node *hookwheelv1.Node) bool { return node.GetName() == joiner.Name }) {
		return errors.New("a node with the old binary became a member")
	}
	return err
}
