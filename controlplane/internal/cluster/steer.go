package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/placement"
	"github.com/hookwheel/hookwheel/dataplane/clock"
)

const (
	stepLimit = 15 * time.Second
	// A step that failed rests for a time that doubles up to this. Each attempt
	// at a transfer pauses deliveries, so it must not be tried without end.
	longestRest = time.Minute
	// While replicas start or catch up, the next step is only moments away.
	eagerInterval = 25 * time.Millisecond
	eagerFor      = time.Second
)

var errOvertaken = errors.New("the cluster has changed since this step was chosen")

// helm takes the planner's steps while this node leads the catalog.
type helm struct {
	*Cluster
	rests map[placement.Step]rest
}

type rest struct {
	length time.Duration
	until  time.Time
}

func newHelm(c *Cluster) *helm { return &helm{Cluster: c, rests: map[placement.Step]rest{}} }

// steer takes steps until none has been possible for a while.
func (h *helm) steer() error {
	var steppedAt time.Time
	for h.ctx.Err() == nil && h.CaughtUp() == nil && !h.stopping.Load() && h.host.Group(catalogGroup).Leading() {
		topology, err := readTopology(h.config.Catalog)
		if err != nil {
			return err
		}
		// The reports at hand only show whether fresh ones are worth getting.
		if _, due := h.next(h.observe(topology)); due || time.Since(steppedAt) < eagerFor {
			h.refresh(h.ctx)
		}
		v := h.observe(topology)
		h.openPartitions(v)
		h.raiseVersion(v)
		if step, due := h.next(v); due {
			h.attempt(v, step)
			steppedAt = time.Now()
		} else if time.Since(steppedAt) < eagerFor {
			clock.Sleep(h.ctx, eagerInterval)
		} else {
			break
		}
	}
	return nil
}

func (h *helm) next(v view) (placement.Step, bool) {
	steps := append(v.unplacedMembers(), placement.Steps(v.plan())...)
	if len(steps) == 0 {
		clear(h.rests)
	}
	for _, step := range steps {
		if time.Now().After(h.rests[step].until) {
			return step, true
		}
	}
	return placement.Step{}, false
}

// unplacedMembers mends a topology that Raft has got ahead of, as when a former
// leader's last step lands late.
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

func (h *helm) attempt(v view, step placement.Step) {
	ctx, cancel := context.WithTimeout(h.ctx, stepLimit)
	defer cancel()
	logger := h.logger.With("action", step.Action, "node", nameOf(v.topology, step.Node), "group", placement.GroupName(step.Partition))
	err := h.take(ctx, v, step)
	if err == nil {
		logger.Info("changed the placement")
		delete(h.rests, step)
		return
	}
	if h.ctx.Err() == nil {
		logger.Warn("cannot change the placement yet", "error", err)
	}
	length := min(max(2*h.rests[step].length, h.config.Timing.Report), longestRest)
	h.rests[step] = rest{length: length, until: time.Now().Add(length)}
}

func (h *helm) take(ctx context.Context, v view, step placement.Step) error {
	switch step.Action {
	case placement.Found:
		founders := placement.Founders(v.plan())
		return h.changePlacement(ctx, v, step, func(placed *clusterpb.Placement) { placed.Nodes, placed.Founding = founders, true })
	case placement.Place:
		return h.changePlacement(ctx, v, step, func(placed *clusterpb.Placement) { placed.Nodes = append(placed.Nodes, step.Node) })
	case placement.Unplace:
		// Committing the removal again proves that the report came from the true
		// leader, and that nothing can undo it.
		if err := h.askLeader(ctx, v, placement.Step{Action: placement.Remove, Partition: step.Partition, Node: step.Node}); err != nil {
			return err
		}
		return h.changePlacement(ctx, v, step, func(placed *clusterpb.Placement) {
			placed.Nodes = slices.DeleteFunc(placed.Nodes, func(id string) bool { return id == step.Node })
		})
	case placement.Retire:
		return h.changeTopology(ctx, func(topology *clusterpb.Topology) error {
			if holdsPartition(topology, step.Node) || memberByID(topology, step.Node) == nil {
				return errOvertaken
			}
			topology.Members = slices.DeleteFunc(topology.Members, func(m *clusterpb.Member) bool { return m.Id == step.Node })
			topology.Removed = append(topology.Removed, step.Node)
			return nil
		})
	}
	return h.askLeader(ctx, v, step)
}

func (h *helm) changePlacement(ctx context.Context, v view, step placement.Step, change func(*clusterpb.Placement)) error {
	return h.changeTopology(ctx, func(topology *clusterpb.Topology) error {
		placed := topology.Placements[step.Partition]
		if !slices.Equal(placed.Nodes, v.topology.Placements[step.Partition].Nodes) {
			return errOvertaken
		}
		placed.Founding = false
		change(placed)
		return nil
	})
}

func (h *helm) askLeader(ctx context.Context, v view, step placement.Step) error {
	leader, report := v.leader(groupOf(step.Partition))
	change := &clusterpb.Change{Group: report.GetGroup(), Action: string(step.Action), Node: step.Node, Members: report.GetMembers()}
	if leader == h.id {
		return h.applyChange(ctx, change)
	}
	return h.call(ctx, leader, callChange, change, nil)
}

// openPartitions lets objects be put on new partitions once those have leaders.
func (h *helm) openPartitions(v view) {
	open := h.config.Table.Partitions()
	count := open
	for count < len(v.topology.Placements) && h.host.HasLeader(groupOf(count)) {
		count++
	}
	if count == open {
		return
	}
	err := h.config.Catalog.Update(h.ctx, func(tx *catalog.Tx) error {
		tx.SetPartitions(max(tx.Partitions(), count))
		return nil
	})
	if err != nil && h.ctx.Err() == nil {
		h.logger.Warn("cannot open the new partitions yet", "error", err)
	}
}
