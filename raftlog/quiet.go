package raftlog

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/hookwheel/hookwheel/raftlog/internal/logstore"
)

// Raft has two goroutines for each follower. One sends heartbeats, and the other sends entries, or an empty
// message with the commit index when there are none. While shared heartbeats (heartbeat.go) make these messages
// needless, the transport keeps each goroutine waiting in its call. That also stops the timers that they set between calls.

// followerEvents counts what those goroutines wait for. It outlasts terms.
type followerEvents struct {
	// heartbeats rises when Raft's lease is due for renewal, or the follower needs a heartbeat of Raft's own.
	heartbeats Watermark
	// changes rises when the log grows, or the follower needs a message.
	changes Watermark
}

func (t *transport) eventsOf(node NodeID) *followerEvents {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.events[node] == nil {
		t.events[node] = new(followerEvents)
	}
	return t.events[node]
}

// takeHeartbeatAnswer records a follower's answer to a shared heartbeat.
func (t *transport) takeHeartbeatAnswer(node NodeID, term uint64, sentAt time.Time, follows bool, commit uint64) {
	var renew, behind bool
	t.update(node, term, func(p *progress) {
		behind = commit < p.commit
		p.follows, p.commit = follows, commit
		if !follows {
			return
		}
		p.unreachable = false
		if sentAt.After(p.followedAt) {
			p.followedAt = sentAt
		}
		if renew = sentAt.Sub(p.renewedAt) >= renewalInterval; renew {
			p.renewedAt = sentAt
		}
	})
	events := t.eventsOf(node)
	if renew || !follows {
		events.heartbeats.advance()
	}
	if behind || !follows {
		events.changes.advance()
	}
}

// awaitSharedHeartbeat answers one of Raft's heartbeats with a shared one that is answered after the call.
// If the follower does not agree with that, it sends Raft's own.
func (t *transport) awaitSharedHeartbeat(node NodeID, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	heartbeats := &t.eventsOf(node).heartbeats
	for next := heartbeats.Get() + 1; ; {
		if !t.replicatesTo(node, request.Term) {
			return ErrNotLeader
		}
		t.c.group.host.heartbeaterFor(node)
		ctx, cancel := context.WithTimeout(t.c.ctx, heartbeatTimeout)
		err := heartbeats.Wait(ctx, next)
		cancel()
		if err == nil {
			break
		}
	}
	if !t.progress(node, request.Term).follows {
		return t.append(node, heartbeatTimeout, request, response)
	}
	*response = raft.AppendEntriesResponse{Term: request.Term, Success: true}
	return nil
}

// holdIfNeedless keeps an empty message for as long as the follower has the whole log and knows that it is
// committed. It reports whether the message can then be left out, because there are entries to send instead.
//
// If the next entry removes the follower, Raft usually stops replicating to it as soon as the held call returns, so
// it never gets that entry. That does no harm: its log is too short to win an election, and its node learns of the
// removal from the leader's status.
func (t *transport) holdIfNeedless(node NodeID, request *raft.AppendEntriesRequest) (leftOut bool) {
	if len(request.Entries) > 0 || !t.c.group.host.sharesConnections() {
		return false
	}
	changes := &t.eventsOf(node).changes
	for {
		seen := changes.Get()
		p := t.progress(node, request.Term)
		if !p.follows || p.match != request.PrevLogEntry || p.commit != request.PrevLogEntry {
			return false
		}
		if _, last := t.c.log.Bounds(); last != request.PrevLogEntry {
			// Raft takes the answer for contact with the follower, so there must just have been some.
			return time.Since(p.followedAt) < renewalInterval
		}
		// If the leadership ends meanwhile, the next leader's first entry ends the wait.
		if changes.Wait(t.c.ctx, seen+1) != nil {
			return false
		}
	}
}

// followerTimeout is Raft's timeout for a silent leader. Raft does not see shared heartbeats, so the timeout is
// suspended while they come. It is resumed when the replica stops being a follower, and when the watcher's own
// quicker election has not happened in time.
type followerTimeout struct {
	mu        sync.Mutex
	suspended bool
}

func (c *consensus) suspendTimeout() {
	c.timeout.mu.Lock()
	defer c.timeout.mu.Unlock()
	// Raft changes its state before it tells its observer, so a change after this check resumes the timeout.
	if !c.timeout.suspended && c.raft.State() == raft.Follower {
		c.timeout.suspended = true
		c.setTimeouts(endlessTimeout)
	}
}

func (c *consensus) resumeTimeout() {
	c.timeout.mu.Lock()
	defer c.timeout.mu.Unlock()
	if c.timeout.suspended {
		c.timeout.suspended = false
		c.setTimeouts(raftTimeout)
	}
}

func (c *consensus) setTimeouts(timeout time.Duration) {
	config := c.raft.ReloadableConfig()
	config.HeartbeatTimeout, config.ElectionTimeout = timeout, timeout
	_ = c.raft.ReloadConfig(config) // It refuses only timeouts that are shorter than the lease.
}

// watchedLog is the log as Raft sees it. It tells the transport of new entries.
type watchedLog struct {
	*logstore.Log
	transport *transport
}

// StoreLog implements raft.LogStore.
func (l watchedLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore.
func (l watchedLog) StoreLogs(entries []*raft.Log) error {
	err := l.Log.StoreLogs(entries)
	l.transport.mu.Lock()
	defer l.transport.mu.Unlock()
	for _, events := range l.transport.events {
		events.changes.advance()
	}
	return err
}
