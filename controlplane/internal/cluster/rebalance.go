package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/placement"
	"github.com/hookwheel/hookwheel/dataplane/clock"
)

const (
	stepLimit = 15 * time.Second
	// A step that has failed waits for a time that doubles up to this. Each attempt at a transfer pauses
	// deliveries, so it must not be repeated without a break.
	maxBackoff = time.Minute
	// For busyFor after a step the rebalancer checks again every busyInterval, since the next step is usually
	// possible as soon as a replica has started or caught up.
	busyInterval = 25 * time.Millisecond
	busyFor      = time.Second
	// transfersAtOnce is how many partitions that are not busy may change their leaders together.
	transfersAtOnce = 16
)

var errStaleStep = errors.New("the cluster has changed since this step was chosen")

// rebalancer takes the planner's steps while this node leads the catalog.
type rebalancer struct {
	*Cluster
	backoffs map[placement.Step]backoff
}

type backoff struct {
	length time.Duration
	until  time.Time
}

func newRebalancer(c *Cluster) *rebalancer {
	return &rebalancer{Cluster: c, backoffs: map[placement.Step]backoff{}}
}

// run takes steps until none has been possible for a while.
func (r *rebalancer) run() error {
	var steppedAt time.Time
	for r.ctx.Err() == nil && r.CaughtUp() == nil && !r.stopping.Load() && r.host.Group(catalogGroup).Leading() {
		topology, err := readTopology(r.config.Catalog)
		if err != nil {
			return err
		}
		// The stored reports may be old, so they only decide whether to ask for fresh ones.
		if _, due := r.next(r.observe(topology)); due || time.Since(steppedAt) < busyFor {
			r.refresh(r.ctx)
		}
		v := r.observe(topology)
		r.openPartitions(v)
		r.raiseVersion(v)
		if step, due := r.next(v); due {
			r.attemptAll(v, r.withMoreTransfers(v, step))
			steppedAt = time.Now()
		} else if time.Since(steppedAt) < busyFor {
			clock.Sleep(r.ctx, busyInterval)
		} else {
			break
		}
	}
	return nil
}

func (r *rebalancer) next(v view) (placement.Step, bool) {
	steps := append(v.unplacedMembers(), placement.Steps(v.plan())...)
	if len(steps) == 0 {
		clear(r.backoffs)
	}
	return r.firstDue(steps)
}

func (r *rebalancer) firstDue(steps []placement.Step) (placement.Step, bool) {
	for _, step := range steps {
		if time.Now().After(r.backoffs[step].until) {
			return step, true
		}
	}
	return placement.Step{}, false
}

// withMoreTransfers returns a step. If it moves the leadership of a partition that is not busy, the like steps
// that the planner would take next come with it.
func (r *rebalancer) withMoreTransfers(v view, first placement.Step) []placement.Step {
	plan := v.plan()
	var steps []placement.Step
	for step, due := first, true; due && len(steps) < transfersAtOnce; step, due = r.firstDue(placement.Steps(plan)) {
		if step.Action != placement.Transfer || step.Partition == placement.Catalog {
			break
		}
		group := &plan.Groups[step.Partition-placement.Catalog]
		if group.Busy() || slices.ContainsFunc(steps, func(taken placement.Step) bool { return taken.Partition == step.Partition }) {
			break
		}
		steps, group.Leader = append(steps, step), step.Node
	}
	if len(steps) == 0 {
		return []placement.Step{first}
	}
	return steps
}

// unplacedMembers returns the steps that add to the topology the members that only Raft knows of. That happens
// when a former leader's last step commits late.
func (v view) unplacedMembers() []placement.Step {
	var steps []placement.Step
	for partition, placed := range v.topology.Placements {
		_, leader := v.leader(groupOf(partition))
		for _, member := range leader.GetMembers() {
			if !slices.Contains(placed.Nodes, member.Node) && memberByID(v.topology, member.Node) != nil {
				steps = append(steps, placement.Step{Action: placement.Place, Partition: partition, Node: member.Node})
			}
		}
	}
	return steps
}

// attemptAll takes steps of different groups at once.
func (r *rebalancer) attemptAll(v view, steps []placement.Step) {
	ctx, cancel := context.WithTimeout(r.ctx, stepLimit)
	defer cancel()
	errs := make([]error, len(steps))
	var attempts sync.WaitGroup
	for i, step := range steps {
		attempts.Go(func() { errs[i] = r.take(ctx, v, step) })
	}
	attempts.Wait()
	for i, step := range steps {
		r.noteOutcome(v, step, errs[i])
	}
}

func (r *rebalancer) noteOutcome(v view, step placement.Step, err error) {
	logger := r.logger.With("action", step.Action, "node", nameOf(v.topology, step.Node), "group", placement.GroupName(step.Partition))
	if err == nil {
		logger.Info("changed the placement")
		delete(r.backoffs, step)
		return
	}
	if r.ctx.Err() == nil {
		logger.Warn("cannot change the placement yet", "error", err)
	}
	length := min(max(2*r.backoffs[step].length, r.config.Timing.Report), maxBackoff)
	r.backoffs[step] = backoff{length: length, until: time.Now().Add(length)}
}

func (r *rebalancer) take(ctx context.Context, v view, step placement.Step) error {
	switch step.Action {
	case placement.Found:
		return r.foundPartitions(ctx, v)
	case placement.Place:
		return r.changePlacement(ctx, v, step, func(placed *clusterpb.Placement) { placed.Nodes = append(placed.Nodes, step.Node) })
	case placement.Unplace:
		// Committing the removal again proves that the report came from the present leader, and that the removal
		// cannot be undone.
		if err := r.askLeader(ctx, v, placement.Step{Action: placement.Remove, Partition: step.Partition, Node: step.Node}); err != nil {
			return err
		}
		return r.changePlacement(ctx, v, step, func(placed *clusterpb.Placement) {
			placed.Nodes = slices.DeleteFunc(placed.Nodes, func(id string) bool { return id == step.Node })
		})
	case placement.Retire:
		return r.changeTopology(ctx, func(topology *clusterpb.Topology) error {
			if hasPartition(topology, step.Node) || memberByID(topology, step.Node) == nil {
				return errStaleStep
			}
			topology.Members = slices.DeleteFunc(topology.Members, func(m *clusterpb.Member) bool { return m.Id == step.Node })
			topology.Removed = append(topology.Removed, step.Node)
			return nil
		})
	}
	return r.askLeader(ctx, v, step)
}

// foundPartitions places all partitions that have no replica, in one commit.
func (r *rebalancer) foundPartitions(ctx context.Context, v view) error {
	return r.changeTopology(ctx, func(topology *clusterpb.Topology) error {
		plan := v.plan()
		for _, group := range slices.Clone(plan.Groups) {
			if group.Partition == placement.Catalog || len(group.Replicas) > 0 {
				continue
			}
			placed := topology.Placements[group.Partition]
			if len(placed.Nodes) > 0 {
				return errStaleStep
			}
			placed.Nodes, placed.Founding = addFounded(&plan, group.Partition), true
		}
		return nil
	})
}

func (r *rebalancer) changePlacement(ctx context.Context, v view, step placement.Step, change func(*clusterpb.Placement)) error {
	return r.changeTopology(ctx, func(topology *clusterpb.Topology) error {
		placed := topology.Placements[step.Partition]
		if !slices.Equal(placed.Nodes, v.topology.Placements[step.Partition].Nodes) {
			return errStaleStep
		}
		placed.Founding = false
		change(placed)
		return nil
	})
}

func (r *rebalancer) askLeader(ctx context.Context, v view, step placement.Step) error {
	leader, report := v.leader(groupOf(step.Partition))
	change := &clusterpb.Change{Group: report.GetGroup(), Action: string(step.Action), Node: step.Node, Members: report.GetMembers()}
	if leader == r.id {
		return r.applyChange(ctx, change)
	}
	return r.call(ctx, leader, callChange, change, nil)
}

// openPartitions lets objects be put on new partitions once those have leaders.
func (r *rebalancer) openPartitions(v view) {
	open := r.config.Table.Partitions()
	count := open
	for count < len(v.topology.Placements) && r.host.HasLeader(groupOf(count)) {
		count++
	}
	if count == open {
		return
	}
	err := r.config.Catalog.Update(r.ctx, func(tx *catalog.Tx) error {
		tx.SetPartitions(max(tx.Partitions(), count))
		return nil
	})
	if err != nil && r.ctx.Err() == nil {
		r.logger.Warn("cannot open the new partitions yet", "error", err)
	}
}
