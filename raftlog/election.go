package raftlog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Raft has one timeout for two jobs. It must outlast the slowest disk write, or leaders are lost for nothing,
// but a failover then takes up to five times as long. So Raft gets a long timeout as a fallback, and a watcher
// on each node starts an election sooner when it has evidence that the leader is gone.
//
// A replica misses its leader once that has hung up, as a killed process does at
// once, or has sent nothing for a second, not counting time that its messages
// spent waiting here. It then surveys the others. If no one claims to lead, a
// majority misses the leader, and this replica has the best log among them, it
// sends itself the message by which a leader hands over. That is Raft's pre-vote
// without the random waits, and safety does not depend on it: the election is an
// ordinary one. A lone voter is its own majority, and so leads as soon as it starts.
//
// The same survey finds the leader for a node that is not a member of the group. Shared heartbeats then say when
// to look again.
const (
	leaderSilence = time.Second
	surveyTimeout = 300 * time.Millisecond
	// Surveys follow each other quickly at first, and then at this interval.
	surveyInterval    = 250 * time.Millisecond
	minSurveyInterval = 10 * time.Millisecond
)

// leaderContact tracks when a replica last heard from a leader or a candidate.
type leaderContact struct {
	mu       sync.Mutex
	handling int // messages that have arrived and are not yet answered
	until    time.Time
}

// begin records that a message has arrived. The caller calls done once it has been handled.
func (c *leaderContact) begin() (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handling++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.handling--
		c.until = time.Now().Add(leaderSilence)
	}
}

// renew records a message that needed no handling.
func (c *leaderContact) renew() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.until = time.Now().Add(leaderSilence)
}

func (c *leaderContact) hungUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.until = time.Time{}
}

// timeLeft returns how much longer the leader may be silent before it counts as missing.
func (c *leaderContact) timeLeft() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handling > 0 {
		return leaderSilence
	}
	return max(time.Until(c.until), 0)
}

// surveyAnswer is a replica's answer to a survey.
type surveyAnswer struct {
	node                NodeID
	leads, missesLeader bool
	campaigning         bool // It has just started an election.
	term                uint64
	lastTerm, lastIndex uint64
	barred              bool   // It may not lead.
	needs               uint64 // This is the first log entry that should be kept for it.
	rank                uint64 // It decides between equal logs. The one who asks computes it.
}

func (c *consensus) ownAnswer() (surveyAnswer, bool) {
	if !c.users.enter() {
		return surveyAnswer{}, false
	}
	defer c.users.leave()
	last := lastEntry(c.log)
	s := surveyAnswer{node: c.group.host.id, term: c.raft.CurrentTerm(), lastTerm: last.Term, lastIndex: last.Index, barred: c.group.host.barred.Load()}
	s.needs, s.rank = c.group.needs(), c.group.route.rank(s.node)
	s.leads = c.leadsIn(s.term)
	quiet := c.contact.timeLeft() == 0
	s.missesLeader = quiet && !s.leads && last.Index > 0
	s.campaigning = !quiet && c.raft.State() == raft.Candidate
	return s, true
}

func answerSurvey(_ context.Context, g *Group, _ []byte) ([]byte, error) {
	c := g.consensus.Load()
	s, running := c.ownAnswer()
	if !running || c.stalled() {
		return nil, ErrNotLeader
	}
	return appendNumbers(nil, flag(s.leads), flag(s.missesLeader), flag(s.campaigning), s.term, s.lastTerm, s.lastIndex, flag(s.barred), s.needs), nil
}

// survey asks nodes for their state, and leaves out those that do not answer. It stops at the first that leads in
// minTerm or later, and returns it apart.
func (r *route) survey(nodes []NodeID, minTerm uint64) (leader surveyAnswer, others []surveyAnswer) {
	answers := make(chan surveyAnswer, len(nodes))
	for _, node := range nodes {
		r.host.watchers.Go(func() {
			// Longer than the survey waits, so that a slow handshake serves the next one.
			ctx, cancel := context.WithTimeout(r.host.ctx, 3*surveyTimeout)
			defer cancel()
			answer, err := r.host.call(ctx, node, serviceSurvey, r.id)
			if err != nil {
				answers <- surveyAnswer{}
				return
			}
			d := decoder{data: answer}
			s := surveyAnswer{node, d.number() == 1, d.number() == 1, d.number() == 1, d.number(), d.number(), d.number(), d.number() == 1, d.number(), r.rank(node)}
			if d.err != nil && s.lastTerm == s.term { // At cluster version 1, a node may not say what it needs.
				s.needs = s.lastIndex
			}
			answers <- s
		})
	}
	timeout := time.After(surveyTimeout)
	for range nodes {
		select {
		case s := <-answers:
			if s.leads && s.term >= minTerm {
				return s, nil
			}
			if s.node != "" {
				others = append(others, s)
			}
		case <-timeout:
			return surveyAnswer{}, others
		}
	}
	return surveyAnswer{}, others
}

// rank orders the nodes differently for each group, so that elections spread the leaders. All nodes must agree on
// it, and those of cluster version 1 go by the node's id alone.
func (r *route) rank(node NodeID) uint64 {
	if !r.host.sharesConnections() {
		return 0
	}
	sum := sha256.Sum256(appendNumbers([]byte(node), uint64(r.id)))
	return binary.BigEndian.Uint64(sum[:])
}

// shouldCampaign decides from a survey that found no leader.
func shouldCampaign(own surveyAnswer, others []surveyAnswer, voters []NodeID) bool {
	if !own.missesLeader || !slices.Contains(voters, own.node) {
		return false
	}
	supporters := 1
	for _, s := range others {
		if s.campaigning {
			return false
		}
		if !s.missesLeader || !slices.Contains(voters, s.node) {
			continue
		}
		if cmp.Or(cmp.Compare(s.lastTerm, own.lastTerm), cmp.Compare(s.lastIndex, own.lastIndex), cmp.Compare(flag(own.barred), flag(s.barred)), cmp.Compare(s.rank, own.rank), cmp.Compare(own.node, s.node)) > 0 {
			return false // It runs the same survey, and will stand itself.
		}
		supporters++
	}
	return supporters > len(voters)/2
}

// campaign starts an election at once.
func (c *consensus) campaign(ctx context.Context) {
	defer c.contact.begin()()
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}
	if term := c.raft.CurrentTerm(); c.raft.State() == raft.Candidate {
		// A candidate ignores the signal. A message of a later term makes it a follower.
		_, _ = c.transport.deliver(ctx, &raft.AppendEntriesRequest{RPCHeader: header, Term: term + 1})
	}
	if c.raft.State() == raft.Follower {
		_, _ = c.transport.deliver(ctx, &raft.TimeoutNowRequest{RPCHeader: header})
	}
}

// watcher keeps a route pointed at the leader, and starts an election if there is none.
type watcher struct {
	*route
	seenAt   time.Time // when a leader was last known
	seenTerm uint64
	logged   NodeID
	// relying is set while shared heartbeats watch the leader for a node without a replica.
	relying bool
	// fallBackAt is when Raft's own timeout takes over from a replica's search. It is zero unless one is under way.
	fallBackAt time.Time
}

func (r *route) watch() {
	w := watcher{route: r, seenAt: time.Now()}
	for r.host.ctx.Err() == nil {
		var due <-chan time.Time
		if wait := w.look(); wait > 0 {
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-r.wake:
		case <-r.host.ctx.Done():
		}
	}
}

// look updates the route, and returns how soon to look again. Zero means only when the watcher is woken.
func (w *watcher) look() time.Duration {
	if w.relying {
		w.seenAt, w.relying = time.Now(), false
	}
	g := w.group.Load()
	if g == nil {
		return w.search(nil)
	}
	c := g.consensus.Load()
	leader := c.leader()
	if leader == w.host.id {
		w.fallBackAt = time.Time{}
		w.found(leader, c.raft.CurrentTerm())
		return 0
	}
	if left := c.contact.timeLeft(); left > 0 && leader != "" {
		w.fallBackAt = time.Time{}
		w.found(leader, c.raft.CurrentTerm())
		return left
	}
	if w.fallBackAt.IsZero() {
		w.fallBackAt = time.Now().Add(leaderSilence + rand.N(raftTimeout)) // The replicas must not all stand at once.
	} else if time.Now().After(w.fallBackAt) {
		c.resumeTimeout()
	}
	return w.search(c)
}

func (w *watcher) found(leader NodeID, term uint64) {
	w.seenAt, w.seenTerm = time.Now(), term
	if leader != w.logged && w.host.network != nil {
		w.host.logger.Info("new leader", "group", w.id, "node", leader, "term", term)
	}
	if w.logged = leader; leader == w.host.id {
		leader = ""
	}
	w.setRemoteLeader(leader)
}

// search surveys the group. c is nil on a node without a replica.
func (w *watcher) search(c *consensus) time.Duration {
	w.mu.Lock()
	nodes := slices.Clone(w.replicas)
	w.mu.Unlock()
	var voters []NodeID
	if c != nil {
		voters = c.voters()
	}
	if len(voters) == 1 && voters[0] == w.host.id {
		nodes = nil
	}
	nodes = slices.Compact(slices.Sorted(slices.Values(append(nodes, voters...))))
	nodes = slices.DeleteFunc(nodes, func(node NodeID) bool { return node == w.host.id })

	leader, others := w.survey(nodes, w.seenTerm)
	if leader.leads {
		w.found(leader.node, leader.term)
		if w.relying = c == nil && w.host.sharesConnections(); w.relying {
			w.host.heartbeaterFor(leader.node)
			return 0
		}
		return surveyInterval
	}
	if c != nil && !c.stalled() {
		if own, running := c.ownAnswer(); running && shouldCampaign(own, others, voters) {
			c.campaign(c.ctx)
		}
	}
	if time.Since(w.seenAt) > leaderSilence || len(nodes) == 0 {
		w.setRemoteLeader("")
		w.seenTerm = 0 // The group may have been founded anew.
	}
	if len(nodes) == 0 && len(voters) == 0 {
		return 0
	}
	if c == nil && w.path.Load().leader == "" && w.host.sharesConnections() {
		for _, node := range nodes {
			w.host.heartbeaterFor(node)
		}
		return 0
	}
	return min(max(time.Since(w.seenAt)/32, minSurveyInterval), surveyInterval)
}
