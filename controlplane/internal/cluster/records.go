package cluster

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hookwheel/hookwheel/controlplane/internal/cluster/clusterpb"
)

// addressRefresh is how often the members' names are resolved for the guard.
const addressRefresh = time.Minute

// updateRecords tells the catalog what only this node knows: that it has moved
// or been renamed, and which members an offline recovery gave up on.
func (c *Cluster) updateRecords() error {
	if c.CaughtUp() != nil || !c.host.HasLeader(catalogGroup) {
		return nil
	}
	recovery := c.config.Dir.Get().Recovery
	topology := c.topology.Load()
	if other := memberByName(topology, c.config.Self.Name); other != nil && other.Id != c.id && memberByID(topology, c.id).GetState() == active {
		return fmt.Errorf("another member is named %s: choose another --node-name", other.Name)
	}
	if recovery == nil && !c.outdated(memberByID(topology, c.id)) {
		return nil
	}
	err := c.changeTopology(c.ctx, func(topology *clusterpb.Topology) error {
		for i, member := range topology.Members {
			if member.Id == c.id {
				topology.Members[i] = proto.CloneOf(c.config.Self)
				topology.Members[i].State = member.State
			} else if slices.Contains(recovery.GetLost(), member.Id) {
				member.State = leaving
			}
		}
		return nil
	})
	if err != nil && c.ctx.Err() == nil {
		c.logger.Warn("cannot update this node's record in the catalog yet", "error", err)
	}
	if err != nil || recovery == nil {
		return nil
	}
	return c.config.Dir.Update(func(own *clusterpb.Identity) { own.Recovery = nil })
}

func (c *Cluster) outdated(record *clusterpb.Member) bool {
	self := proto.CloneOf(c.config.Self)
	self.State, self.Incarnation = record.GetState(), record.GetIncarnation()
	return record != nil && !proto.Equal(self, record)
}

// guardAddresses keeps deliveries away from every node's control and cluster port.
func (c *Cluster) guardAddresses() {
	addresses := privateAddresses(c.config.Self)
	for _, known := range c.peers.list() {
		addresses = append(addresses, privateAddresses(known.member)...)
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.config.Timing.Patience)
	defer cancel()
	if err := c.config.Guard.SetOwnAddresses(ctx, nil, addresses...); err != nil && c.ctx.Err() == nil {
		c.logger.Warn("the egress guard cannot use some of the cluster's addresses", "error", err)
	}
}

// privateAddresses returns a node's control and cluster ports, as it binds them
// and as other machines reach them.
func privateAddresses(member *clusterpb.Member) []string {
	addresses := []string{member.ControlAddr, member.ClusterAddr, member.AdvertiseAddr}
	for _, bound := range addresses[:2] {
		addresses = append(addresses, reachedAt(member, bound))
	}
	return slices.DeleteFunc(addresses, func(addr string) bool { return addr == "" })
}

// reachedAt puts the advertised host into an address that is on every interface.
func reachedAt(member *clusterpb.Member, bound string) string {
	listening, err := netip.ParseAddrPort(bound)
	host, _, advertisedErr := net.SplitHostPort(member.AdvertiseAddr)
	if err != nil || advertisedErr != nil || !listening.Addr().IsUnspecified() {
		return bound
	}
	return net.JoinHostPort(host, strconv.Itoa(int(listening.Port())))
}

// PublicURL returns where senders reach the data plane. A control node that was
// not told uses the first data node's.
func (c *Cluster) PublicURL() string {
	if url := c.config.Self.PublicUrl; url != "" {
		return url
	}
	return memberWhere(c.topology.Load(), func(m *clusterpb.Member) bool { return m.PublicUrl != "" && m.State != leaving }).GetPublicUrl()
}
