package raftlog

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/wire"
	"github.com/hookwheel/hookwheel/sched/wake"
)

// Left to itself, Raft sends each follower of each group a dozen empty messages a second. Instead, a node sends
// each other node one shared heartbeat for all groups. It names each group that the sender leads, with its term,
// and the answer says for each whether the replica there still follows that leader, and what it knows to be committed.
//
// A shared heartbeat only stands in for messages that would change nothing. While the answers show that, the
// transport holds Raft's empty messages back (quiet.go). After any other answer they go out as Raft made them. So
// terms, votes and logs change only by Raft's own messages. If the answers stop, the leader's lease runs out. If
// the heartbeats stop, the followers' watchers (election.go) start an election.
//
// An answer is as good as one to Raft's own heartbeat: it shows that the replica was in the leader's term after
// the request was sent. So it also confirms a leadership for a query. Queries do not wait for the next regular
// heartbeat: one goes out at once, which names only their groups.
//
// A node that has no replica of a group asks in the same message whether the other leads it. It asks the leader
// that it knows, or else every replica.
const (
	heartbeatInterval = 250 * time.Millisecond
	// renewalInterval is the least time between two shared heartbeats that renew a leader's lease in Raft.
	// Every second one does, which leaves a second to spare.
	renewalInterval = 400 * time.Millisecond
	// askIfLeading is sent in place of a term by a node that has no replica.
	askIfLeading = 0
)

// heartbeater sends this node's shared heartbeats to one other node.
type heartbeater struct {
	host *Host
	node NodeID
	wake wake.Signal
	// asleep is set while there may be no group to send a heartbeat for.
	asleep atomic.Bool
	// failing is set while heartbeats get no answer. recoveries counts how often that has ended.
	failing    atomic.Bool
	recoveries Watermark

	// urgent has the groups that wait to confirm a leadership. hurry is signaled when one is added.
	urgentMu sync.Mutex
	urgent   []*route
	hurry    wake.Signal

	conn *wire.Conn // This is for run alone.
}

// heartbeatGroup is one group in a shared heartbeat.
type heartbeatGroup struct {
	route *route
	// leader is nil if this node has no replica.
	leader *consensus
	term   uint64
	// expected says that this node has no replica, and takes the other for the leader.
	expected bool
}

// sharesConnections reports whether the other nodes take shared heartbeats, and any group's calls on one connection.
func (h *Host) sharesConnections() bool {
	return h.network != nil && (h.config.HasOldPeers == nil || !h.config.HasOldPeers())
}

// heartbeaterFor returns the running heartbeater for a node.
func (h *Host) heartbeaterFor(node NodeID) *heartbeater {
	h.routesMu.Lock()
	defer h.routesMu.Unlock()
	b := h.heartbeaters[node]
	if b == nil {
		b = &heartbeater{host: h, node: node, wake: wake.New(), hurry: wake.New()}
		h.heartbeaters[node] = b
		if h.ctx.Err() == nil {
			h.watchers.Go(b.run)
		}
	}
	if b.asleep.Load() {
		b.wake.Send()
	}
	return b
}

func (b *heartbeater) run() {
	defer b.hangUp()
	var groups []heartbeatGroup
	for ctx := b.host.ctx; ctx.Err() == nil; {
		b.asleep.Store(true)
		clear(groups)
		b.takeUrgent() // This heartbeat names them too.
		groups = groups[:0]
		for _, r := range *b.host.routes.Load() {
			groups = b.appendGroup(groups, r)
		}
		if len(groups) == 0 {
			b.hangUp() // The connection could die unnoticed, and fail the next heartbeat.
			b.clearFailure()
			select {
			case <-b.wake:
			case <-ctx.Done():
			}
			continue
		}
		b.asleep.Store(false)
		err := b.send(groups)
		if err == nil {
			// All heartbeaters wake at the same moments, which costs the processor less.
			err = b.sendUrgentFor(heartbeatInterval - time.Since(b.host.openedAt)%heartbeatInterval)
		}
		if err != nil {
			b.fail(groups, err)
			sleep(ctx, redialInterval)
		}
	}
}

// sendSoon has a heartbeat sent for a group without waiting for the regular one.
func (b *heartbeater) sendSoon(r *route) {
	b.urgentMu.Lock()
	defer b.urgentMu.Unlock()
	if !slices.Contains(b.urgent, r) {
		b.urgent = append(b.urgent, r)
		b.hurry.Send()
	}
}

func (b *heartbeater) takeUrgent() (routes []*route) {
	b.urgentMu.Lock()
	defer b.urgentMu.Unlock()
	routes, b.urgent = b.urgent, nil
	return routes
}

// sendUrgentFor passes the time between two regular heartbeats, and sends those that sendSoon asks for.
func (b *heartbeater) sendUrgentFor(pause time.Duration) error {
	ctx, cancel := context.WithTimeout(b.host.ctx, pause)
	defer cancel()
	for ctx.Err() == nil {
		select {
		case <-b.hurry:
		case <-ctx.Done():
			return nil
		}
		var groups []heartbeatGroup
		for _, r := range b.takeUrgent() {
			groups = b.appendGroup(groups, r)
		}
		if len(groups) == 0 {
			continue
		}
		if err := b.send(groups); err != nil {
			return err
		}
	}
	return nil
}

// appendGroup adds a route's group, if heartbeats to this node are for it.
func (b *heartbeater) appendGroup(groups []heartbeatGroup, r *route) []heartbeatGroup {
	g := r.group.Load()
	if g == nil {
		if leader := r.path.Load().leader; leader == b.node || leader == "" && r.hasReplicaOn(b.node) {
			return append(groups, heartbeatGroup{route: r, term: askIfLeading, expected: leader == b.node})
		}
		return groups
	}
	c := g.consensus.Load()
	if term := c.raft.CurrentTerm(); c.leadsIn(term) {
		if _, member := c.member(b.node); member {
			return append(groups, heartbeatGroup{route: r, leader: c, term: term})
		}
	}
	return groups
}

// send trades one heartbeat, and tells each group its answer.
func (b *heartbeater) send(groups []heartbeatGroup) error {
	var request []byte
	var sent []heartbeatGroup
	var watched []*route
	for _, group := range groups {
		if group.expected {
			watched = append(watched, group.route)
		} else if group.leader != nil && group.leader.stalled() {
			continue
		}
		request, sent = appendNumbers(request, uint64(group.route.id), group.term), append(sent, group)
	}
	if len(watched) > 0 {
		// A node that is slow to answer may have been replaced, so the watchers look for themselves.
		defer time.AfterFunc(surveyTimeout, func() {
			for _, r := range watched {
				r.wake.Send()
			}
		}).Stop()
	}
	sentAt := time.Now()
	answer, err := b.exchange(request)
	if err != nil {
		return err
	}
	if b.clearFailure() {
		b.host.logger.Info("a node answers heartbeats again", "node", b.node)
	}
	d := decoder{data: answer}
	for _, group := range sent {
		if agrees, commit := d.number() == 1, d.number(); d.err != nil {
			return d.err
		} else if group.leader != nil {
			group.leader.transport.takeHeartbeatAnswer(b.node, group.term, sentAt, agrees, commit)
		} else if agrees != group.expected {
			group.route.wake.Send()
		}
	}
	return nil
}

func (b *heartbeater) exchange(request []byte) (answer []byte, err error) {
	ctx, cancel := context.WithTimeout(b.host.ctx, heartbeatTimeout)
	defer cancel()
	if b.conn == nil {
		if b.conn, err = b.host.network.Connect(ctx, b.node, wire.Service{Name: serviceHeartbeat}); err != nil {
			return nil, err
		}
	}
	return b.conn.Exchange(ctx, request)
}

func (b *heartbeater) hangUp() {
	if b.conn != nil {
		b.conn.Close()
		b.conn = nil
	}
}

// fail tells the groups that the node cannot be reached. It closes the idle connections to it, since a call on one
// that has died in silence would wait for its whole timeout.
func (b *heartbeater) fail(groups []heartbeatGroup, err error) {
	b.hangUp()
	b.host.network.HangUp(func(node NodeID, _ wire.Service) bool { return node == b.node })
	if !b.failing.Swap(true) && b.host.ctx.Err() == nil {
		b.host.logger.Warn("a node does not answer heartbeats", "node", b.node, "groups", len(groups), "error", err)
	}
	for _, group := range groups {
		if group.expected {
			group.route.wake.Send()
		} else if group.leader != nil {
			group.leader.transport.update(b.node, group.term, func(p *progress) { p.unreachable = true })
		}
	}
}

// clearFailure ends the waits of awaitContact, and reports whether heartbeats were failing.
func (b *heartbeater) clearFailure() (wasFailing bool) {
	if wasFailing = b.failing.Swap(false); wasFailing {
		b.recoveries.advance()
	}
	return wasFailing
}

// awaitContact waits while the node is known to be out of reach, so that one heartbeater dials it and not every
// group. It gives up after a while, for the caller to see whether it still has something to send.
func (b *heartbeater) awaitContact(ctx context.Context) (inContact bool) {
	seen := b.recoveries.Get()
	if !b.failing.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	return b.recoveries.Wait(ctx, seen+1) == nil
}

// serveHeartbeats answers one node's shared heartbeats. The connection ends at once if that node's process does.
func (h *Host) serveHeartbeats(ctx context.Context, conn *wire.Conn) {
	ctx, cancel := joinContexts(h.ctx, ctx)
	defer cancel()
	conn.Answer(ctx, func(_ context.Context, request []byte) (answer []byte, _ error) {
		for d := (decoder{data: request}); len(d.data) > 0; {
			id, term := GroupID(d.number()), d.number()
			if d.err != nil {
				return nil, d.err
			}
			agrees, commit := false, uint64(0)
			if g := h.Group(id); g != nil {
				agrees, commit = g.consensus.Load().answerHeartbeat(conn.Peer.Node, term)
			}
			answer = appendNumbers(answer, flag(agrees), commit)
		}
		return answer, nil
	})
	for _, g := range h.groups() {
		g.noticeHangUp(conn.Peer.Node)
	}
}

// answerHeartbeat reports whether this replica follows a node in term, or for askIfLeading whether it leads.
// It never waits for Raft's main loop, so one group's disk write delays no other group's heartbeat.
func (c *consensus) answerHeartbeat(from NodeID, term uint64) (agrees bool, commit uint64) {
	if term == askIfLeading {
		return c.leadsIn(c.raft.CurrentTerm()) && !c.stalled(), 0
	}
	// A candidate that lost may know its leader, and still need Raft's own heartbeat to become a follower.
	// The context is checked last: a Raft that has stopped may have a successor with a later term.
	if c.raft.State() != raft.Follower || c.leader() != from || c.raft.CurrentTerm() != term || c.stalled() || c.ctx.Err() != nil {
		return false, 0
	}
	c.contact.renew()
	c.suspendTimeout()
	return true, c.raft.CommitIndex()
}
