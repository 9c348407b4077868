package raftlog

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/wire"
)

const (
	heartbeatTimeout = 2 * time.Second
	appendTimeout    = 10 * time.Second
	redialInterval   = 100 * time.Millisecond
	// contactTimeout is how long after its last answer a follower counts as in contact.
	contactTimeout = 2 * raftTimeout
)

var errStalled = errors.New("this node cannot write to its disk")

// transport is the sending side of a replica's raft.Transport; receive.go is the
// other. It replaces Raft's own NetworkTransport in order to send entries
// without encoding or copying them, to abort calls, and to see how far each
// follower has come. A member's Raft address is its id.
type transport struct {
	c     *consensus
	inbox chan raft.RPC
	ready chan struct{} // closed once c.raft is set

	mu        sync.Mutex
	term      uint64 // of followers
	followers map[NodeID]progress
	events    map[NodeID]*followerEvents
	// updates rises with each change to followers.
	updates Watermark
}

// progress is what a leader knows of a follower in its term.
type progress struct {
	match       uint64    // its log is the leader's up to here
	followedAt  time.Time // when the last request that it answered was sent
	unreachable bool

	// follows and commit are its answer to the last shared heartbeat.
	follows bool
	commit  uint64
	// renewedAt is when the last shared heartbeat that was passed on to Raft was sent.
	renewedAt time.Time
}

func newTransport(c *consensus) *transport {
	return &transport{c: c, inbox: make(chan raft.RPC), ready: make(chan struct{}), events: map[NodeID]*followerEvents{}}
}

func (t *transport) Consumer() <-chan raft.RPC     { return t.inbox }
func (t *transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.c.group.host.id) }

func (*transport) EncodePeer(id raft.ServerID, _ raft.ServerAddress) []byte { return []byte(id) }
func (*transport) DecodePeer(id []byte) raft.ServerAddress                  { return raft.ServerAddress(id) }

// SetHeartbeatHandler declines the fast path, on which Raft changes its term and
// state outside its main loop, in a race that can make logs diverge.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines, because Raft's pipeline stalls after a burst.
func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *transport) call(node NodeID, timeout time.Duration, parts ...[]byte) ([]byte, error) {
	<-t.ready
	if t.c.stalled() {
		return nil, errStalled
	}
	ctx, cancel := context.WithTimeout(t.c.ctx, timeout)
	defer cancel()
	return t.c.group.host.call(ctx, node, serviceRaft, t.c.group.config.ID, parts...)
}

// callJSON makes one of the rare calls, for which speed does not matter.
func callJSON[Request, Response any](t *transport, id raft.ServerID, kind byte, request *Request, response *Response) error {
	encoded, err := json.Marshal(request)
	if err != nil {
		return err
	}
	answer, err := t.call(NodeID(id), raftTimeout, []byte{kind}, encoded)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, response)
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	defer t.c.contact.begin()() // An election is under way.
	return callJSON(t, id, messageVote, request, response)
}

func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	return callJSON(t, id, messagePreVote, request, response)
}

func (t *transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	defer t.c.contact.begin()()
	return callJSON(t, id, messageTimeoutNow, request, response)
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0
}

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	node := NodeID(id)
	<-t.ready
	switch {
	case isHeartbeat(request) && t.c.group.host.sharesConnections():
		return t.awaitSharedHeartbeat(node, request, response)
	case isHeartbeat(request):
		return t.append(node, heartbeatTimeout, request, response)
	case t.holdIfNeedless(node, request):
		*response = raft.AppendEntriesResponse{Term: request.Term, Success: true}
		return nil
	}
	// Raft takes the entries that are left in the request as sent.
	if err := t.chooseEntries(node, request); err != nil {
		return err
	}
	err := t.keepSending(node, request.Term, redialInterval, func() error { return t.append(node, appendTimeout, request, response) })
	if n := len(request.Entries); err == nil && response.Success && n > 0 && t.c.group.config.Small {
		last := request.Entries[n-1]
		notice := raft.AppendEntriesRequest{Term: request.Term, PrevLogEntry: last.Index, PrevLogTerm: last.Term, LeaderCommitIndex: last.Index}
		t.c.tasks.Go(func() { t.announceCommit(node, &notice) })
	}
	if err == nil {
		t.skipAhead(node, request, response)
	}
	return err
}

// keepSending repeats send for as long as this node should replicate to node. Raft
// would back off further with each error that it saw, up to ten seconds, and
// leave a follower that has returned waiting for that long.
func (t *transport) keepSending(node NodeID, term uint64, pause time.Duration, send func() error) error {
	host := t.c.group.host
	err := send()
	for err != nil && t.replicatesTo(node, term) && sleep(t.c.ctx, pause) {
		if !host.sharesConnections() || host.heartbeaterFor(node).awaitContact(t.c.ctx) {
			err = send()
		}
	}
	return err
}

// replicatesTo reports whether this node still leads in term, with node as a member.
func (t *transport) replicatesTo(node NodeID, term uint64) bool {
	_, member := t.c.member(node)
	return member && t.c.leadsIn(term)
}

// announceCommit tells a follower that the entries just sent to it are committed,
// as soon as they are. Raft would wait for commitTimeout.
func (t *transport) announceCommit(node NodeID, notice *raft.AppendEntriesRequest) {
	ctx, cancel := context.WithTimeout(t.c.ctx, commitTimeout)
	defer cancel()
	// While the term lasts, what was applied at that index is what was sent.
	if t.c.group.applied.Wait(ctx, notice.PrevLogEntry) == nil && t.c.leadsIn(notice.Term) {
		_ = t.append(node, heartbeatTimeout, notice, new(raft.AppendEntriesResponse))
	}
}

func (t *transport) append(node NodeID, timeout time.Duration, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	sentAt := time.Now()
	answer, err := t.call(node, timeout, encodeAppend(request)...)
	if err == nil {
		err = decodeAppendResponse(answer, response)
	}
	t.update(node, request.Term, func(p *progress) {
		if isHeartbeat(request) {
			t.logContact(node, p, err)
		}
		if err != nil || response.Term > request.Term {
			return
		}
		if sentAt.After(p.followedAt) {
			p.followedAt = sentAt
		}
		if response.Success {
			p.match = max(p.match, request.PrevLogEntry+uint64(len(request.Entries)))
		} else {
			p.match = 0
		}
	})
	return err
}

func (t *transport) logContact(node NodeID, p *progress, err error) {
	if t.c.ctx.Err() != nil {
		return
	}
	// A new member's replica may take a moment to start.
	if silent := !p.followedAt.IsZero() || !errors.Is(err, ErrNotLeader); err != nil && !p.unreachable && silent {
		p.unreachable = true
		t.c.group.logger.Warn("cannot reach a follower", "node", node, "error", err)
	} else if err == nil && p.unreachable {
		p.unreachable = false
		t.c.group.logger.Info("a follower is back", "node", node)
	}
}

func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	<-t.ready
	node := NodeID(id)
	return t.keepSending(node, request.Term, orderInterval, func() error {
		first, _ := t.c.log.Bounds()
		state, err := t.c.orderCopy(node, request.Term, first)
		meta := data.(*snapshotOrder).meta
		switch {
		case errors.Is(err, wire.ErrNotOffered):
			meta.Index, err = t.c.sendKeys(node, request.Term)
		case err != nil:
		case state.term > request.Term:
			*response = raft.InstallSnapshotResponse{Term: state.term}
			return nil
		case state.applied == nil:
			err = errStillCopying
		default:
			meta.Index = state.applied.Index
		}
		if err == nil {
			*response = raft.InstallSnapshotResponse{Term: request.Term, Success: true}
		}
		return err
	})
}

// update changes what is known of a follower, unless term is over.
func (t *transport) update(node NodeID, term uint64, change func(*progress)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if term > t.term {
		t.term, t.followers = term, map[NodeID]progress{}
	}
	if term == t.term {
		p := t.followers[node]
		change(&p)
		t.followers[node] = p
		t.updates.advance()
	}
}

func (t *transport) progress(node NodeID, term uint64) progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	if term != t.term {
		return progress{}
	}
	return t.followers[node]
}

func (p progress) inContact() bool {
	return !p.unreachable && time.Since(p.followedAt) < contactTimeout
}

// followedSince reports whether a majority has answered requests sent since a time.
func (t *transport) followedSince(term uint64, since time.Time) bool {
	voters := t.c.voters()
	following := 0
	for _, node := range voters {
		if node == t.c.group.host.id || t.progress(node, term).followedAt.After(since) {
			following++
		}
	}
	return following > len(voters)/2
}
