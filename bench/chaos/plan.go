package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/netcut"
	"github.com/hookwheel/hookwheel/bench/internal/smalldisk"
)

// kind is one kind of fault.
type kind struct {
	name string
	// inject causes the fault, ends it, and says what it did.
	inject func(fault, context.Context) (string, error)
	needs  need
	// A slow kind copies or reads all the data, or restarts every node in turn.
	slow bool
	// A kind that the old binary cannot survive, or cannot inject, is left out while versions are mixed.
	newOnly bool
}

type need int

const (
	needsNothing need = iota
	needsCluster
	needsNetwork
	needsMount
)

func kinds() []kind {
	return []kind{
		{name: "kill-node", inject: fault.killNode, needs: needsCluster},
		{name: "kill-leader", inject: fault.killLeader, needs: needsCluster},
		{name: "kill-majority", inject: fault.killMajority, needs: needsCluster},
		{name: "kill-all", inject: fault.killAll},
		{name: "pause-leader", inject: fault.pauseLeader},
		{name: "isolate-leader", inject: fault.isolateLeader, needs: needsNetwork},
		{name: "cut-link", inject: fault.cutLink, needs: needsNetwork},
		{name: "cut-one-way", inject: fault.cutOneWay, needs: needsNetwork},
		{name: "clock-ahead", inject: fault.clockAhead, newOnly: true},
		{name: "clock-behind", inject: fault.clockBehind, newOnly: true},
		{name: "slow-disk", inject: fault.slowDisk, newOnly: true},
		{name: "full-disk", inject: fault.fillDisk, needs: needsMount},
		{name: "wipe-disk", inject: fault.wipeDisk, needs: needsCluster, slow: true},
		{name: "damage-log", inject: fault.damageLog, needs: needsCluster, slow: true, newOnly: true},
		{name: "damage-table", inject: fault.damageTable, needs: needsCluster, slow: true, newOnly: true},
		{name: "replace-node", inject: fault.replaceNode, needs: needsCluster, slow: true},
		{name: "miss-replacement", inject: fault.missReplacement, needs: needsCluster, slow: true, newOnly: true},
		{name: "rolling-restart", inject: fault.rollingRestart, needs: needsCluster, slow: true},
	}
}

// plan chooses the faults. A kind that cannot be injected here is reported.
func (r *run) plan(dir string) ([]kind, error) {
	var possible []kind
	for _, kind := range kinds() {
		if r.Faults == 0 || len(r.Kinds) > 0 && !slices.Contains(r.Kinds, kind.name) {
			continue
		}
		if err := r.provide(kind.needs, dir); err != nil {
			r.report.Skipped = append(r.report.Skipped, Skipped{Kind: kind.name, Reason: err.Error()})
			r.session.Logf("skipping %s: %v", kind.name, err)
			continue
		}
		possible = append(possible, kind)
	}
	if len(possible) == 0 && r.Faults > 0 {
		return nil, errors.New("none of the chosen kinds of fault can be injected")
	}
	if r.MixedVersions {
		return scheduleUpgrade(r.session.Seed, possible, r.Faults), nil
	}
	return schedule(r.session.Seed, possible, r.Faults), nil
}

func (r *run) provide(needs need, dir string) (err error) {
	switch {
	case needs == needsMount:
		if r.smallDisk, err = smalldisk.Mount(filepath.Join(dir, "small-disk")); err == nil {
			r.smallNode = r.cluster.Nodes[r.Nodes-1]
			r.smallNode.DataDir = filepath.Join(r.smallDisk.Dir, "data")
		}
		return err
	case needs != needsNothing && r.Nodes == 1:
		return errors.New("it needs three nodes")
	case needs == needsNetwork:
		return netcut.Check()
	default:
		return nil
	}
}

// schedule orders the kinds in shuffled rounds, so that a short run has no kind twice. The slow kinds are only
// in every third round.
func schedule(seed uint64, possible []kind, count int) (plan []kind) {
	random := rand.New(rand.NewPCG(seed, 0))
	for round := 0; len(plan) < count; round++ {
		shuffled := slices.DeleteFunc(slices.Clone(possible), func(k kind) bool { return k.slow && round%3 != 0 })
		random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		plan = append(plan, shuffled...)
	}
	return plan[:count]
}

// fault is one injection. Its choices follow from the seed and its number alone.
type fault struct {
	*run
	random *rand.Rand
}

func (r *run) inject(ctx context.Context, number int, kind kind) error {
	ctx, cancel := context.WithTimeout(ctx, faultTimeout)
	defer cancel()
	f := fault{run: r, random: rand.New(rand.NewPCG(r.session.Seed, uint64(number+1)))}
	if err := f.waitBetween(ctx, 100*time.Millisecond, 500*time.Millisecond); err != nil {
		return err
	}
	if err := r.observe(ctx); err != nil {
		return err
	}
	start := r.recorder.Now()
	detail, err := kind.inject(f, ctx)
	if err != nil {
		return err
	}
	healed := r.recorder.Now()
	if err := r.observe(ctx); err != nil {
		return err
	}
	record := Fault{
		Kind: kind.name, Detail: detail,
		StartSeconds: start.Seconds(), Seconds: (healed - start).Seconds(), HealSeconds: (r.recorder.Now() - healed).Seconds(),
	}
	r.report.Faults = append(r.report.Faults, record)
	r.session.Logf("%3d/%d at %5.1f s, %s: %s (%.1f s, whole again in %.1f s); %d events",
		number+1, r.Faults, record.StartSeconds, kind.name, detail, record.Seconds, record.HealSeconds, r.recorder.BulkAcknowledged())
	return nil
}

func (f fault) waitBetween(ctx context.Context, least, most time.Duration) error {
	return gateway.Sleep(ctx, least+time.Duration(f.random.Int64N(int64(most-least))))
}

// anyNode picks a node that is not among the exceptions.
func (f fault) anyNode(except ...*gateway.Node) *gateway.Node {
	nodes := slices.DeleteFunc(slices.Clone(f.cluster.Nodes), func(node *gateway.Node) bool { return slices.Contains(except, node) })
	return nodes[f.random.IntN(len(nodes))]
}

// leaderOf is the partition's leader; a whole cluster always has one.
func (f fault) leaderOf(partition int) *gateway.Node {
	return f.cluster.Node(f.status.GetPartitions()[partition].GetLeader())
}

func (f fault) anyLeader() *gateway.Node {
	return f.leaderOf(f.random.IntN(len(f.status.GetPartitions())))
}
