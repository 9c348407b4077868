package raftlog

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

const (
	// orderInterval is how often a leader repeats its order to a follower that is being filled.
	orderInterval = 100 * time.Millisecond
	// orderLife is how long a copy that cannot go on keeps trying after the last order.
	orderLife = 3 * time.Second
)

var errStillCopying = errors.New("the follower is still being filled")

// copyOrder tells a follower that the leader's log no longer has what it needs.
type copyOrder struct {
	// firstIndex is where the leader's log starts. A copy must reach at least that far.
	firstIndex uint64
	// sources are the members that keep up, with the leader last, since it is the busiest.
	sources []NodeID
	// urgent says that the group can commit nothing without this follower.
	urgent     bool
	receivedAt time.Time
}

// followerState is a follower's answer to an order.
type followerState struct {
	term uint64
	// applied is the entry that it has last applied, or nil if the leader's log lacks that very entry.
	applied *raft.Log
}

// orderCopy has a follower fill itself, unless it has applied the entry at firstIndex.
func (c *consensus) orderCopy(node NodeID, term, firstIndex uint64) (followerState, error) {
	g := c.group
	var sources [][]byte
	for _, other := range c.otherMembers() {
		if p := c.transport.progress(other, term); other != node && p.inContact() && p.match >= firstIndex {
			sources = append(sources, []byte(other))
		}
	}
	sources = append(sources, []byte(g.host.id))
	ctx, cancel := context.WithTimeout(c.ctx, heartbeatTimeout)
	defer cancel()
	answer, err := g.host.call(ctx, node, serviceCopyOrder, g.config.ID, listParts(appendNumbers(nil, term, firstIndex, flag(g.Stuck())), sources)...)
	if err != nil {
		return followerState{}, err
	}
	d := decoder{data: answer}
	state, index, entryTerm := followerState{term: d.number()}, d.number(), d.number()
	// Raft counts the answer towards a majority. An index alone would not do, since
	// this leader may have been deposed, and the follower may have its successor's entry.
	if entry := new(raft.Log); c.log.GetLog(index, entry) == nil && entry.Term == entryTerm {
		state.applied = entry
	}
	return state, d.err
}

// answerCopyOrder answers with the term and the applied entry, and has the replica filled if that entry is too old.
func answerCopyOrder(_ context.Context, g *Group, request []byte) ([]byte, error) {
	d := decoder{data: request}
	leaderTerm := d.number()
	order := copyOrder{firstIndex: d.number(), urgent: d.number() == 1, receivedAt: time.Now()}
	for _, source := range d.list() {
		order.sources = append(order.sources, NodeID(source))
	}
	if len(order.sources) == 0 {
		return nil, errMalformed
	}
	var at position
	err := g.state.use(func(db *pebble.DB) (err error) {
		at, err = positionOf(db, false)
		return err
	})
	if err != nil {
		return nil, g.noticeDamage(err)
	}
	term := g.consensus.Load().raft.CurrentTerm()
	if at.index < order.firstIndex && leaderTerm >= term {
		g.copier.start(order)
	}
	return appendNumbers(nil, term, at.index, at.term), nil
}

// skipAhead turns a refusal into a success if the follower has applied more than the request
// assumed. Its log then no longer reaches back that far, and Raft would search ever further back.
func (t *transport) skipAhead(node NodeID, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) {
	if response.Success || response.Term > request.Term || response.LastLog <= request.PrevLogEntry {
		return
	}
	state, err := t.c.orderCopy(node, request.Term, 0)
	if err == nil && state.term == request.Term && state.applied != nil && state.applied.Index > request.PrevLogEntry {
		request.Entries, response.Success = []*raft.Log{state.applied}, true
	}
}
