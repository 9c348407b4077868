package cluster

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
	"github.com/hookwheel/hookwheel/raftlog"
)

// publish returns once every node in contact has applied the catalog up to index. A node that does not confirm
// in time counts as out of contact, and is not waited for again until it has caught up, so it slows only one
// call.
func (c *Cluster) publish(ctx context.Context, index uint64) error {
	topology := c.topology.Load()
	follows := func(p peer) bool {
		// Such a node is being taken out of the catalog's group.
		departed := memberByID(topology, p.member.Id).GetState() == leaving && !hasPartition(topology, p.member.Id)
		return p.reachable && p.missed == 0 && !departed
	}
	c.askEach(follows, func(id string) {
		limited, cancel := context.WithTimeout(ctx, c.config.Timing.Timeout)
		defer cancel()
		askedAt := time.Now()
		if err := c.call(limited, id, callConfirm, &clusterpb.Publication{Index: index}, nil); err != nil && ctx.Err() == nil {
			c.peers.update(id, func(p *peer) { p.missed = max(p.missed, index) })
			c.peers.markUnreachable(id, askedAt, err)
		}
	})
	return ctx.Err()
}

func (c *Cluster) answerConfirm(ctx context.Context, _ raftlog.Peer, publication *clusterpb.Publication) (proto.Message, error) {
	// A node that is still catching up confirms at once, and raises the index that it must reach. Until it has
	// reached that, its ports accept no token or key.
	if c.startup.require(catalogGroup, publication.Index) {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Timing.Timeout)
	defer cancel()
	return nil, c.config.Catalog.WaitApplied(ctx, publication.Index)
}
