package raftlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/wire"
)

// maxUnappliedBytes bounds the committed entries that a follower keeps in memory.
// Raft would queue a thousand of them for a machine that cannot keep up.
const maxUnappliedBytes = 8 << 20

var errEmptyReplica = errors.New("a replica with no log does not vote")

func (h *Host) serveRaft(ctx context.Context, conn *wire.Conn) {
	h.answer(ctx, conn, func(ctx context.Context, g *Group, message []byte) ([]byte, error) {
		return g.consensus.Load().receive(ctx, conn.Peer.Node, message)
	})
	// Once connections are shared, a leader that is well closes the group's own.
	if g := h.Group(GroupID(conn.Service.Group)); g != nil && !h.sharesConnections() {
		g.noticeHangUp(conn.Peer.Node)
	}
}

// noticeHangUp has the replica miss its leader at once, if that is the node whose heartbeats' connection has ended.
func (g *Group) noticeHangUp(node NodeID) {
	if c := g.consensus.Load(); c.leader() == node {
		c.contact.hungUp()
		g.route.wake.Send()
	}
}

func (c *consensus) receive(ctx context.Context, from NodeID, message []byte) ([]byte, error) {
	if len(message) == 0 {
		return nil, errMalformed
	}
	kind, body := message[0], message[1:]
	if kind == messageAppend {
		return c.receiveAppend(ctx, from, body)
	}
	// A replica with no log does not vote, since it may be a former member that has lost what it acknowledged.
	if _, last := c.log.Bounds(); last == 0 {
		return nil, errEmptyReplica
	}
	switch kind {
	case messagePreVote:
		return receiveJSON(ctx, c, body, func(request *raft.RequestPreVoteRequest) {
			c.admitCandidate(&request.RPCHeader, request.LastLogTerm, request.LastLogIndex)
		})
	case messageVote:
		done := func() {}
		defer func() { done() }()
		return receiveJSON(ctx, c, body, func(request *raft.RequestVoteRequest) {
			c.admitCandidate(&request.RPCHeader, request.LastLogTerm, request.LastLogIndex)
			done = c.contact.begin()
		})
	case messageTimeoutNow:
		defer c.contact.begin()()
		return receiveJSON(ctx, c, body, func(*raft.TimeoutNowRequest) {})
	}
	return nil, errMalformed
}

// admitCandidate lets this replica vote for a node that it does not know as a voter. Raft
// refuses such a candidate, but this replica may have missed the entry that added it, and
// then no leader could ever tell it. Raft checks the request's ID and gives its vote to the
// Addr, so naming a known voter in the ID passes that check and changes nothing else.
//
// A node that was removed gains nothing by this: its log is behind, or there is a leader.
func (c *consensus) admitCandidate(request *raft.RPCHeader, lastTerm, lastIndex uint64) {
	own, running := c.ownAnswer()
	hasLeader := own.leads || !own.missesLeader && c.leader() != ""
	upToDate := cmp.Or(cmp.Compare(lastTerm, own.lastTerm), cmp.Compare(lastIndex, own.lastIndex)) >= 0
	if voters := c.voters(); running && !hasLeader && upToDate && len(voters) > 0 {
		request.ID = []byte(voters[0])
	}
}

func receiveJSON[Request any](ctx context.Context, c *consensus, body []byte, prepare func(*Request)) ([]byte, error) {
	request := new(Request)
	if err := json.Unmarshal(body, request); err != nil {
		return nil, err
	}
	prepare(request)
	response, err := c.transport.deliver(ctx, request)
	if err != nil {
		return nil, err
	}
	return json.Marshal(response)
}

func (c *consensus) receiveAppend(ctx context.Context, from NodeID, body []byte) ([]byte, error) {
	request, err := decodeAppend(body, from)
	if err != nil {
		return nil, err
	}
	if request.Term >= c.raft.CurrentTerm() {
		defer c.contact.begin()()
	}
	if len(request.Entries) > 0 {
		c.group.meter.receivedBytes.Add(uint64(len(body)))
		if err := c.awaitApplier(ctx); err != nil {
			return nil, err
		}
	}
	response, err := c.transport.deliver(ctx, request)
	if err != nil {
		return nil, err
	}
	return encodeAppendResponse(response.(*raft.AppendEntriesResponse)), nil
}

// awaitApplier waits until the machine is not far behind Raft, whose "applied"
// means only that an entry is queued for it.
func (c *consensus) awaitApplier(ctx context.Context) error {
	for {
		applied := c.group.applied.Get()
		if c.log.BytesBetween(applied, c.raft.AppliedIndex()) <= maxUnappliedBytes {
			return nil
		}
		if err := c.group.applied.Wait(ctx, applied+1); err != nil {
			return err
		}
	}
}

// deliver hands a request to Raft's main loop, and returns its response.
func (t *transport) deliver(ctx context.Context, request any) (any, error) {
	responses := make(chan raft.RPCResponse, 1)
	inbox := t.inbox
	for {
		select {
		case inbox <- raft.RPC{Command: request, RespChan: responses}:
			inbox = nil
		case response := <-responses:
			return response.Response, response.Error
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-t.c.ctx.Done():
			return nil, ErrClosed
		}
	}
}
