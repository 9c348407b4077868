package raftlog

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"
)

const (
	maxAppendBytes = 8 << 20
	// A follower that is behind gets this much at a time, since each request costs it a sync.
	catchUpBytes   = 1 << 20
	catchUpEntries = 1024
)

// chooseEntries decides by bytes how many entries a request carries, since Raft counts entries.
func (t *transport) chooseEntries(node NodeID, request *raft.AppendEntriesRequest) error {
	c := t.c
	committed := c.raft.CommitIndex()
	size := 0
	for i, entry := range request.Entries {
		size += len(entry.Data)
		delayed := entry.Index > committed && deniesVote(entry, node) && !slices.Contains(c.voters(), node)
		if i > 0 && (delayed || size > maxAppendBytes) {
			request.Entries = request.Entries[:i]
			return nil
		}
		if delayed {
			request.Entries = request.Entries[:1]
			return t.awaitCommit(entry.Index, request.Term)
		}
	}
	// While Raft searches for where the follower's log matches, most requests are refused.
	if t.progress(node, request.Term).match == 0 {
		return nil
	}
	next := request.PrevLogEntry + uint64(len(request.Entries)) + 1
	for ; len(request.Entries) > 0 && next <= committed && size < catchUpBytes && len(request.Entries) < catchUpEntries; next++ {
		entry := new(raft.Log)
		if c.log.GetLog(next, entry) != nil || !c.leadsIn(request.Term) {
			break
		}
		request.Entries, size = append(request.Entries, entry), size+len(entry.Data)
	}
	return nil
}

// deniesVote reports whether entry is a change of members that leaves node without a vote.
// Such a node learns of it only once it is committed. Otherwise, if the leader failed, its
// log would be too new for it to vote for the others, and it would not stand itself.
func deniesVote(entry *raft.Log, node NodeID) bool {
	return entry.Type == raft.LogConfiguration && !slices.ContainsFunc(raft.DecodeConfiguration(entry.Data).Servers, func(server raft.Server) bool {
		return NodeID(server.ID) == node && server.Suffrage == raft.Voter
	})
}

func (t *transport) awaitCommit(index, term uint64) error {
	for t.c.leadsIn(term) {
		ctx, cancel := context.WithTimeout(t.c.ctx, redialInterval)
		err := t.c.group.applied.Wait(ctx, index)
		if cancel(); err == nil && t.c.leadsIn(term) {
			return nil
		}
	}
	return ErrNotLeader
}
