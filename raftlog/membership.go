package raftlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"
)

const progressPoll = 10 * time.Millisecond

// Role is a replica's part in Raft.
type Role int

// The roles. A replica that has stopped is a Follower.
const (
	Follower Role = iota
	Candidate
	Leader
)

func (r Role) String() string { return [...]string{"follower", "candidate", "leader"}[r] }

// Status is what one replica knows of its group.
type Status struct {
	Group  GroupID
	Role   Role
	Leader NodeID // empty if none is known
	Term   uint64
	// Applied is the index that the machine has reached, Commit the highest known
	// to be committed, and LastIndex the end of the local log.
	Applied, Commit, LastIndex uint64
	// Members is the latest membership in the local log, committed or not.
	Members []Member
	// WritingFor is for how long the write to the log that is under way, if any, has run. A follower applies
	// nothing new meanwhile.
	WritingFor time.Duration
}

// Member is a replica in a group's membership.
type Member struct {
	ID    NodeID
	Voter bool
	// Match is how far the member's log is known to be the leader's, and
	// LastContact when it last answered. Only a leader knows them.
	Match       uint64
	LastContact time.Time
}

func membersOf(servers []raft.Server) []Member {
	members := make([]Member, len(servers))
	for i, server := range servers {
		members[i] = Member{ID: NodeID(server.ID), Voter: server.Suffrage == raft.Voter}
	}
	return members
}

// Status returns at once, also while the replica is busy or stuck.
func (g *Group) Status() Status {
	c := g.consensus.Load()
	s := Status{Group: g.config.ID, Leader: c.leader(), Term: c.raft.CurrentTerm(), Applied: g.applied.Get(), Members: membersOf(c.members())}
	s.Commit = max(c.raft.CommitIndex(), s.Applied)
	s.LastIndex, s.WritingFor = c.raft.LastIndex(), c.log.WritingFor()
	if c.raft.State() == raft.Candidate {
		s.Role = Candidate
	}
	if !c.leadsIn(s.Term) {
		return s
	}
	s.Role = Leader
	for i := range s.Members {
		member := &s.Members[i]
		p := c.transport.progress(member.ID, s.Term)
		if member.Match, member.LastContact = p.match, p.followedAt; member.ID == g.host.id {
			member.Match, member.LastContact = s.LastIndex, time.Now()
		}
	}
	return s
}

// AddNonvoter starts replicating to node. It leaves a member as it is. Like every
// change of members it is for the leader, and returns once it is committed.
func (g *Group) AddNonvoter(ctx context.Context, node NodeID) error {
	return g.whileLeading(ctx, func(ctx context.Context, l *leadership) error {
		return l.changeMembers(ctx, func() raft.IndexFuture {
			return l.raft.AddNonvoter(raft.ServerID(node), raft.ServerAddress(node), 0, 0)
		})
	})
}

// Promote waits for a member to catch up and then makes it a voter. A voter
// counts towards the majority at once, so one that lagged would stall the group.
func (g *Group) Promote(ctx context.Context, node NodeID) error {
	return g.whileLeading(ctx, func(ctx context.Context, l *leadership) error {
		if err := l.awaitCatchUp(ctx, node); err != nil {
			return err
		}
		return l.changeMembers(ctx, func() raft.IndexFuture {
			return l.raft.AddVoter(raft.ServerID(node), raft.ServerAddress(node), 0, 0)
		})
	})
}

// Demote takes a member's vote away, and goes on replicating to it.
func (g *Group) Demote(ctx context.Context, node NodeID) error {
	if node == g.host.id {
		return g.refuseOwnRemoval()
	}
	return g.whileLeading(ctx, func(ctx context.Context, l *leadership) error {
		return l.changeMembers(ctx, func() raft.IndexFuture { return l.raft.DemoteVoter(raft.ServerID(node), 0, 0) })
	})
}

// RemoveMember takes another node out of the group.
func (g *Group) RemoveMember(ctx context.Context, node NodeID) error {
	if node == g.host.id {
		return g.refuseOwnRemoval()
	}
	return g.whileLeading(ctx, func(ctx context.Context, l *leadership) error {
		err := l.changeMembers(ctx, func() raft.IndexFuture { return l.raft.RemoveServer(raft.ServerID(node), 0, 0) })
		if err == nil { // It may return with an empty log.
			l.transport.update(node, l.term, func(p *progress) { *p = progress{} })
		}
		return err
	})
}

// refuseOwnRemoval keeps a leader from giving up its own vote. If the leader failed before the others had that
// entry, they might need its vote, and it would refuse them because their logs are shorter.
func (g *Group) refuseOwnRemoval() error {
	if !g.Leading() {
		return ErrNotLeader
	}
	return errors.New("a leader must hand over before it gives up its vote")
}

func (l *leadership) changeMembers(ctx context.Context, change func() raft.IndexFuture) error {
	_, err := awaitOutsideTransfer(ctx, l, change)
	return err
}

// awaitCatchUp returns once node is less than a second behind the end of the log.
func (l *leadership) awaitCatchUp(ctx context.Context, node NodeID) error {
	const closeBehind = time.Second
	goal, setAt := l.raft.LastIndex(), time.Now()
	for node != l.group.host.id {
		if _, member := l.member(node); !member {
			return fmt.Errorf("node %s is not a member of group %d", node, l.group.config.ID)
		}
		if p := l.transport.progress(node, l.term); p.match >= goal && p.inContact() {
			if time.Since(setAt) < closeBehind {
				break
			}
			goal, setAt = l.raft.LastIndex(), time.Now()
		}
		if !sleep(ctx, progressPoll) {
			return ctx.Err()
		}
	}
	return nil
}

// TransferLeadership hands over to a voter, or with an empty id to the one that is
// furthest along, and returns once that node leads. Proposals wait meanwhile.
func (g *Group) TransferLeadership(ctx context.Context, to NodeID) error {
	l := g.consensus.Load().leadership.Load()
	if l == nil {
		return ErrNotLeader
	}
	if to == g.host.id {
		return nil
	}
	return l.transfer(ctx, to)
}

func (l *leadership) transfer(ctx context.Context, to NodeID) error {
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	to, err := l.successor(ctx, to)
	if err != nil {
		return err
	}
	_, err = await(ctx, l.consensus, func() raft.Future {
		return l.raft.LeadershipTransferToServer(raft.ServerID(to), raft.ServerAddress(to))
	})
	if errors.Is(err, raft.ErrNotLeader) {
		return ErrNotLeader
	}
	// Raft reports success for any loss of leadership, so check which node has taken over.
	for err == nil && l.leader() == "" {
		if !sleep(ctx, transferPoll) {
			err = ctx.Err()
		}
	}
	if leader := l.leader(); err == nil && leader != to {
		err = fmt.Errorf("node %q was elected instead", leader)
	}
	if err != nil {
		return fmt.Errorf("handing group %d over to node %s: %w", l.group.config.ID, to, err)
	}
	l.end() // Raft's notification may come later, and the caller counts on the machine's context having ended.
	return nil
}

// successor returns the best voter that answers now, among all or only wanted.
// Proposals would wait for seconds on a transfer to one that does not.
func (l *leadership) successor(ctx context.Context, wanted NodeID) (best NodeID, err error) {
	var candidates []NodeID
	for _, node := range l.voters() {
		if node != l.group.host.id && (wanted == "" || wanted == node) {
			candidates = append(candidates, node)
		}
	}
	if len(candidates) == 0 {
		return "", fmt.Errorf("group %d has no such voter to hand over to", l.group.config.ID)
	}
	since, committed := time.Now(), l.raft.CommitIndex()
	for time.Since(since) < leaderSilence {
		if l.confirm(ctx) != nil { // It also sends heartbeats.
			return "", ErrNotLeader
		}
		furthest := committed
		for _, node := range candidates {
			if p := l.transport.progress(node, l.term); p.followedAt.After(since) && p.match >= furthest {
				best, furthest = node, p.match
			}
		}
		if best != "" {
			return best, nil
		}
		sleep(ctx, progressPoll)
	}
	return "", fmt.Errorf("group %d cannot be handed over: no voter among %v is in contact and up to date", l.group.config.ID, candidates)
}
