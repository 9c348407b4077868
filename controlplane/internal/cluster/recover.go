package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/identity"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/placement"
	"github.com/hookwheel/hookwheel/dataplane"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog"
)

// Fate is what a recovery does to one group, on one survivor.
type Fate int

const (
	// Intact groups still have a majority, and are left alone.
	Intact Fate = iota
	// Kept groups go on from this node's copy.
	Kept
	// Erased groups go on from another survivor's, which this copy could contradict.
	Erased
	// Elsewhere groups have no copy here, but do on another survivor.
	Elsewhere
	// Emptied groups have no copy on any survivor, and start again with nothing.
	Emptied
)

// GroupRecovery is the plan for one group.
type GroupRecovery struct {
	Name string
	Fate Fate
	// Keeper names the node whose copy goes on, if the group is Kept or Erased.
	Keeper string
	// Copy describes this node's replica, if it has one.
	Copy raftlog.Replica

	id    raftlog.GroupID
	found bool // an Emptied group is founded on this node
}

// Recovery is the plan for one survivor's data directory.
type Recovery struct {
	Node string
	// Lost names the members that are given up.
	Lost   []string
	Groups []GroupRecovery
	// GainsControl says that a data node keeps the catalog, and so takes role all.
	GainsControl bool

	dir       *identity.Dir
	topology  *clusterpb.Topology
	survivors []string // ids, in the operator's order
	lost      []string // ids
}

// PlanRecovery works out how a stopped node goes on with only the named members,
// or alone if none is named. Every survivor must be given the same list: each
// then comes to the same choice of copies without talking to the others.
func PlanRecovery(dir *identity.Dir, survivors []string) (*Recovery, error) {
	own := dir.Get()
	if !slices.Contains(own.Groups, uint32(catalogGroup)) {
		return nil, fmt.Errorf("%s holds no copy of a cluster's catalog", dir.Path())
	}
	r := &Recovery{Node: own.Name, dir: dir}
	if err := withHost(dir, r.readTopology); err != nil {
		return nil, err
	}
	if err := r.resolve(survivors); err != nil {
		return nil, err
	}
	if err := withHost(dir, r.planGroups); err != nil {
		return nil, err
	}
	r.GainsControl = r.Groups[0].Fate == Kept && own.Role == hookwheelv1.NodeRole_NODE_ROLE_DATA
	return r, nil
}

func withHost(dir *identity.Dir, work func(*raftlog.Host) error) error {
	// A failure is also what the call that meets it returns.
	host, err := raftlog.Open(raftlog.Config{Dir: dir.Store(), NodeID: raftlog.NodeID(dir.Get().NodeId), OnFatal: func(error) {}})
	if err != nil {
		return err
	}
	if err := work(host); err != nil {
		_ = host.Close() // It would repeat the cause.
		return err
	}
	return host.Close()
}

func (r *Recovery) readTopology(host *raftlog.Host) error {
	stored := catalog.New(routing.NewTable(), nil, slog.New(slog.DiscardHandler))
	group, err := host.Start(stored.GroupConfig())
	if err != nil {
		return err
	}
	stored.Attach(host, group)
	r.topology, err = readTopology(stored)
	return err
}

func (r *Recovery) resolve(survivors []string) error {
	self := r.dir.Get().NodeId
	if memberByID(r.topology, self) == nil {
		return errors.New("this node's copy of the catalog is from before it joined: recover from another node")
	}
	if len(survivors) == 0 {
		survivors = []string{self}
	}
	for _, ref := range survivors {
		member := memberByRef(r.topology, ref)
		if member == nil || slices.Contains(r.survivors, member.Id) {
			return fmt.Errorf("--survivors has %q, which is not a member of this cluster or is listed twice", ref)
		}
		r.survivors = append(r.survivors, member.Id)
	}
	if !slices.Contains(r.survivors, self) {
		return fmt.Errorf("--survivors must include this node, %s", r.Node)
	}
	for _, member := range r.topology.Members {
		if !slices.Contains(r.survivors, member.Id) {
			r.lost, r.Lost = append(r.lost, member.Id), append(r.Lost, member.Name)
		}
	}
	if len(r.lost) == 0 {
		return errors.New("every member survives, so there is nothing to recover from: start the nodes")
	}
	return nil
}

func (r *Recovery) planGroups(host *raftlog.Host) (err error) {
	own := r.dir.Get()
	for partition := placement.Catalog; partition < len(r.topology.Placements); partition++ {
		group := GroupRecovery{Name: placement.GroupName(partition), id: groupOf(partition)}
		placed := placedOn(r.topology, group.id)
		if slices.Contains(own.Groups, uint32(group.id)) {
			if group.Copy, err = host.Inspect(group.id); err != nil {
				return err
			}
		}
		switch keeper, intact := r.keeper(group.Copy.Members); {
		case intact && own.Recovery != nil && len(group.Copy.Members) == 1:
			// An earlier attempt may have been cut short within this group.
			group.Fate, group.Keeper = Kept, r.Node
		case intact:
			group.Fate = Intact
		case keeper == own.NodeId:
			group.Fate, group.Keeper = Kept, r.Node
		case keeper != "":
			group.Fate, group.Keeper = Erased, nameOf(r.topology, keeper)
		case partition == placement.Catalog:
			return errors.New("no survivor is in the catalog's group: recover from another node")
		case len(placed) == 0 || slices.ContainsFunc(placed, func(id string) bool { return id != own.NodeId && slices.Contains(r.survivors, id) }):
			group.Fate = Elsewhere
		default:
			group.Fate, group.found = Emptied, r.survivors[0] == own.NodeId
		}
		r.Groups = append(r.Groups, group)
	}
	return nil
}

// keeper returns the first survivor that votes in a group, or else the first
// that follows it, and whether the survivors are a majority.
func (r *Recovery) keeper(members []raftlog.Member) (id string, intact bool) {
	voters := slices.DeleteFunc(slices.Clone(members), func(m raftlog.Member) bool { return !m.Voter })
	among := func(members []raftlog.Member) []string {
		return slices.DeleteFunc(slices.Clone(r.survivors), func(id string) bool {
			return !slices.ContainsFunc(members, func(m raftlog.Member) bool { return string(m.ID) == id })
		})
	}
	if candidates := append(among(voters), among(members)...); len(candidates) > 0 {
		id = candidates[0]
	}
	return id, len(among(voters)) > len(voters)/2
}

// Apply carries the plan out. If it is cut short, plan and apply again.
func (r *Recovery) Apply(ctx context.Context) error {
	// The cluster gets a new id first. The lost nodes may hold entries that the
	// survivors are about to contradict, so they must never be let in again.
	err := r.dir.Update(func(own *clusterpb.Identity) {
		own.Recovery = &clusterpb.Recovery{Lost: r.lost, FormerClusterId: formerClusterID(own)}
		sum := sha256.Sum256([]byte(own.Recovery.FormerClusterId + " " + strings.Join(r.survivors, " ")))
		own.ClusterId, own.Founding = hex.EncodeToString(sum[:8]), nil
		if r.GainsControl {
			own.Role = hookwheelv1.NodeRole_NODE_ROLE_ALL
		}
	})
	if err != nil {
		return err
	}
	return withHost(r.dir, func(host *raftlog.Host) error {
		// The catalog goes last, since a second attempt must read it.
		for _, group := range slices.Backward(r.Groups) {
			if err := r.apply(ctx, host, group); err != nil {
				return fmt.Errorf("%s: %w", group.Name, err)
			}
		}
		return nil
	})
}

func formerClusterID(own *clusterpb.Identity) string {
	if own.Recovery != nil {
		return own.Recovery.FormerClusterId
	}
	return own.ClusterId
}

func (r *Recovery) apply(ctx context.Context, host *raftlog.Host, group GroupRecovery) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	switch {
	case group.Fate == Erased:
		return erase(r.dir, host, group.id)
	case group.Fate == Kept:
		if _, err := host.Recover(group.id); err != nil || group.id == catalogGroup {
			return err
		}
	case !group.found:
		return nil
	}
	return dataplane.MarkRewound(ctx, host, partitionOf(group.id), MaxPartitions)
}
