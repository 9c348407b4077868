package chaos

import (
	"context"
	"fmt"

	"github.com/hookwheel/hookwheel/bench/internal/netcut"
	"github.com/hookwheel/hookwheel/bench/internal/traffic"
)

func (f fault) isolateLeader(ctx context.Context) (string, error) {
	node := f.leaderOf(traffic.BulkPartition)
	f.network.Cut(func(flow netcut.Flow) bool { return flow.From == node.Name || flow.To == node.Name })
	defer f.network.Heal()
	return node.Name, f.probeMinority(ctx, node, (shortOutage+longOutage)/2)
}

// cutLink parts two nodes that both still reach the rest.
func (f fault) cutLink(ctx context.Context) (string, error) {
	leader := f.anyLeader()
	a, b := leader.Name, f.anyNode(leader).Name
	return a + " from " + b, f.cut(ctx, func(flow netcut.Flow) bool {
		return flow.From == a && flow.To == b || flow.From == b && flow.To == a
	})
}

func (f fault) cutOneWay(ctx context.Context) (string, error) {
	name := f.anyLeader().Name
	ways := []struct {
		effect string
		blocks func(netcut.Flow) bool
	}{
		{"is not heard", func(flow netcut.Flow) bool { return flow.From == name }},
		{"hears nothing", func(flow netcut.Flow) bool { return flow.To == name }},
		{"can be called, but cannot call", func(flow netcut.Flow) bool { return flow.Caller == name }},
		{"can call, but cannot be called", func(flow netcut.Flow) bool { return flow.Caller != name && flow.To == name }},
	}
	way := ways[f.random.IntN(len(ways))]
	return fmt.Sprint(name, " ", way.effect), f.cut(ctx, way.blocks)
}

func (f fault) cut(ctx context.Context, blocks func(netcut.Flow) bool) error {
	f.network.Cut(blocks)
	defer f.network.Heal()
	return f.waitBetween(ctx, shortOutage, longOutage)
}
