package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

// versionWithin is how soon the cluster's version must rise, and an old binary be refused.
const versionWithin = 30 * time.Second

const finishUpgradeName = "finish-upgrade"

// scheduleUpgrade is a schedule whose first third has mixed versions. That part begins
// with the upgrade of one node, and is followed by the upgrade of the rest.
func scheduleUpgrade(seed uint64, possible []kind, count int) []kind {
	switchVersion := kind{name: "switch-version", inject: fault.switchVersion}
	finish := kind{name: finishUpgradeName, inject: fault.finishUpgrade}
	bearable := slices.DeleteFunc(slices.Clone(possible), func(k kind) bool { return k.newOnly })
	mixed := count / 3
	return slices.Concat(
		[]kind{switchVersion}, schedule(seed, append(bearable, switchVersion, switchVersion), mixed-1),
		[]kind{finish}, schedule(seed, possible, count-mixed-1))
}

func (r *run) foundOnOldBinary() {
	for _, node := range r.cluster.Nodes {
		node.Binary = r.OldBinary
	}
	r.lastOld = r.cluster.Nodes[0]
}

// nodesOn lists the nodes that run a binary.
func (r *run) nodesOn(binary string) []*gateway.Node {
	return slices.DeleteFunc(slices.Clone(r.cluster.Nodes), func(node *gateway.Node) bool { return node.Binary != binary })
}

// switchVersion upgrades a node or rolls it back, and leaves at least one on each binary.
func (f fault) switchVersion(ctx context.Context) (string, error) {
	node := f.anyNode(f.lastOld)
	if upgraded := f.nodesOn(f.newBinary); len(upgraded) == 1 {
		node = f.anyNode(f.lastOld, upgraded[0])
	}
	binary, detail := f.newBinary, node.Name+" upgraded"
	if node.Binary == f.newBinary {
		binary, detail = f.OldBinary, node.Name+" rolled back"
	}
	if err := f.restartInTurn(ctx, []*gateway.Node{node}, binary); err != nil {
		return "", err
	}
	return detail, f.expectOldVersion(ctx)
}

// expectOldVersion asks the upgraded nodes, since the old binary reports no version.
func (f fault) expectOldVersion(ctx context.Context) error {
	for _, node := range f.nodesOn(f.newBinary) {
		status, err := node.Client.Status(ctx)
		if err != nil {
			return err
		}
		f.versionWaits.Expect(status.GetVersion() == gateway.OldVersion, func() string {
			return fmt.Sprintf("%s gave version %d while %s ran the old binary", node.Name, status.GetVersion(), f.lastOld.Name)
		})
	}
	return nil
}

// finishUpgrade upgrades the nodes that are still old, turns on batches and spread channels, and then tries the old binary again.
func (f fault) finishUpgrade(ctx context.Context) (string, error) {
	if err := f.expectOldVersion(ctx); err != nil {
		return "", err
	}
	if err := f.restartInTurn(ctx, f.nodesOn(f.OldBinary), f.newBinary); err != nil {
		return "", err
	}
	f.lastOld = nil
	promptly := func(check func(context.Context) error) (bool, func() string) {
		ctx, cancel := context.WithTimeout(ctx, versionWithin)
		defer cancel()
		err := check(ctx)
		return err == nil, func() string { return err.Error() }
	}
	f.versionWaits.Expect(promptly(func(ctx context.Context) error { return f.cluster.WaitVersion(ctx, gateway.NewVersion) }))
	if err := f.traffic.Upgrade(ctx, f.client()); err != nil {
		return "", err
	}
	f.oldRefused.Expect(promptly(func(ctx context.Context) error { return f.cluster.CheckRefusedOnJoining(ctx, f.OldBinary) }))
	node := f.anyNode()
	if err := node.Stop(ctx); err != nil {
		return "", err
	}
	f.oldRefused.Expect(promptly(func(ctx context.Context) error { return node.CheckRefusedOnDirectory(ctx, f.OldBinary) }))
	return "every node upgraded, and the old binary tried on " + node.Name, revive(ctx, node)
}
