package cluster

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/hookwheel/hookwheel/controlplane/backup"
	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/identity"
	"github.com/hookwheel/hookwheel/dataplane"
	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/raftlog"
)

// CheckRestorable refuses a backup whose states this binary could not run.
func CheckRestorable(manifest *backup.Manifest) error {
	if manifest.Partitions() > MaxPartitions {
		return fmt.Errorf("%w: it has %d partitions, and the limit is %d", backup.ErrNewer, manifest.Partitions(), MaxPartitions)
	}
	for id, group := range manifest.Groups {
		if known := storageOf(raftlog.GroupID(id)).Format; group.Format > uint64(known) {
			return fmt.Errorf("%w (%s, with %s in format %d; this one reads up to %d): use that version",
				backup.ErrNewer, manifest.Version, groupName(raftlog.GroupID(id)), group.Format, known)
		}
	}
	return nil
}

// offlineCatalog returns a catalog for work on the directory of a stopped node.
func offlineCatalog() *catalog.Catalog {
	return catalog.New(routing.NewTable(), nil, slog.New(slog.DiscardHandler))
}

// storageOf says how a group is stored.
func storageOf(id raftlog.GroupID) raftlog.GroupConfig {
	if id == catalogGroup {
		return offlineCatalog().GroupConfig()
	}
	return raftlog.GroupConfig{ID: id, Format: dataplane.StateFormat}
}

// Restore makes an empty directory the only node of a new cluster, which holds
// what the backup does. The identity is written last: until then, no node will
// start from the directory.
func Restore(ctx context.Context, dir *identity.Dir, from *backup.Reader) error {
	topology, err := loneTopology(dir.Get().NodeId, from.Manifest.Partitions()).MarshalVT()
	if err != nil {
		return err
	}
	catalogRecords := func(visit func(key, value []byte) error) error {
		if err := from.ReadGroup(visit); err != nil {
			return err
		}
		return visit([]byte(topologyKey), topology)
	}
	var groups []uint32
	err = withHost(dir, func(host *raftlog.Host) error {
		for number, group := range from.Manifest.Groups {
			id, records := raftlog.GroupID(number), from.ReadGroup
			if id == catalogGroup {
				records = catalogRecords
			}
			if err := host.Import(ctx, id, storageOf(id).Small, raftlog.Mark(group), records); err != nil {
				return fmt.Errorf("%s: %w", groupName(id), err)
			}
			groups = append(groups, uint32(id))
		}
		return from.End()
	})
	if err != nil {
		return err
	}
	if err := dir.SaveClock(clock.Record{Confirmed: from.Manifest.Time}); err != nil {
		return err
	}
	return dir.Update(func(own *clusterpb.Identity) {
		own.ClusterId, own.Role, own.Groups = identity.NewID(), hookwheelv1.NodeRole_NODE_ROLE_ALL, groups
	})
}

// loneTopology lacks the node's name and addresses, which it records when it starts.
func loneTopology(node string, partitions int) *clusterpb.Topology {
	topology := &clusterpb.Topology{Members: []*clusterpb.Member{{Id: node, Name: node, Role: hookwheelv1.NodeRole_NODE_ROLE_ALL, State: active}}}
	for range partitions {
		topology.Placements = append(topology.Placements, &clusterpb.Placement{Nodes: []string{node}})
	}
	return topology
}
