package raftlog_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/raftlog"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

func (c *cluster) addVoter(node int, id raftlog.GroupID) {
	c.t.Helper()
	c.onLeader(id, func(g *raftlog.Group) error { return g.AddNonvoter(c.ctx, raftlogtest.ID(node)) })
	c.onLeader(id, func(g *raftlog.Group) error { return g.Promote(c.ctx, raftlogtest.ID(node)) })
}

func TestAVoterElectsACandidateThatJoinedWhileItWasAway(t *testing.T) {
	forBothLogs(t, func(t *testing.T, id raftlog.GroupID) {
		const a, b, away = 0, 1, 2
		c := startCluster(t, 3, only(id))
		c.expect(away, id, nil, 0)
		c.Stop(away)
		joiner := c.Add()
		c.addVoter(joiner, id)
		c.handOver(id, a)
		c.onLeader(id, func(g *raftlog.Group) error { return g.RemoveMember(c.ctx, raftlogtest.ID(b)) })
		keys := c.fill(a, id, "k", 3, 10)
		c.Stop(b)
		c.Stop(a)
		c.Restart(away)
		c.expect(away, id, keys, 10)
	})
}

func TestAVoterWhoseRemovalWasNotCommittedStillVotes(t *testing.T) {
	t.Parallel()
	const leader, removed, other, gone = 0, 1, 2, 3
	c := startCluster(t, 4, only(large))
	c.handOver(large, leader)
	for node := range 4 {
		c.expect(node, large, nil, 0)
	}
	c.Stop(other)
	c.Stop(gone)
	if err := c.group(leader, large).RemoveMember(c.ctx, raftlogtest.ID(removed)); err == nil {
		t.Fatal("the removal was committed without a majority")
	}
	c.Stop(leader)
	c.Restart(other)
	c.Restart(gone)
	c.put(other, large, "k", 1)
}

// churn changes a group's members and stops its nodes at random.
type churn struct {
	*cluster
	random *rand.Rand
	up     []bool
	// voters lists the last set of voters that is known to be committed, and those proposed since.
	voters [][]int
	keys   []string
}

const churnNodes = 5

func (c *churn) hasMajority() bool {
	return !slices.ContainsFunc(c.voters, func(voters []int) bool {
		return len(slices.DeleteFunc(slices.Clone(voters), func(node int) bool { return !c.up[node] })) <= len(voters)/2
	})
}

func (c *churn) toggle(node int) {
	if c.up[node] = !c.up[node]; c.up[node] {
		c.Restart(node)
	} else {
		c.Kill(node)
	}
}

// commit checks that the group has a leader that commits, and learns who its voters are.
func (c *churn) commit() (leader int, voters []int) {
	leader = c.Leader(large)
	c.keys = append(c.keys, fmt.Sprint("k", len(c.keys)))
	for node := range churnNodes {
		if c.up[node] {
			c.Host(node).SetReplicas(large, []raftlog.NodeID{"node-0", "node-1", "node-2", "node-3", "node-4"})
		}
	}
	c.put(leader, large, c.keys[len(c.keys)-1], 10)
	leader = c.Leader(large)
	for _, member := range c.group(leader, large).Status().Members {
		for node := range churnNodes {
			if member.Voter && member.ID == raftlogtest.ID(node) {
				voters = append(voters, node)
			}
		}
	}
	c.voters = [][]int{voters}
	return leader, voters
}

// changeMembers gives a node a vote or takes its vote away. Half the time the leader fails in the midst of it.
func (c *churn) changeMembers(leader int, voters []int) {
	node := c.random.IntN(churnNodes)
	g, id := c.group(leader, large), raftlogtest.ID(node)
	var change func(context.Context, raftlog.NodeID) error
	switch votes := slices.Contains(voters, node); {
	case node == leader:
		return
	case votes:
		c.voters = append(c.voters, slices.DeleteFunc(slices.Clone(voters), func(other int) bool { return other == node }))
		change = []func(context.Context, raftlog.NodeID) error{g.Demote, g.RemoveMember}[c.random.IntN(2)]
	case c.up[node] && g.AddNonvoter(c.ctx, id) == nil:
		c.voters, change = append(c.voters, append(slices.Clone(voters), node)), g.Promote
	default:
		return
	}
	limit, fails := 300*time.Millisecond, c.random.IntN(2) == 0
	if fails {
		limit = time.Duration(c.random.IntN(1000)) * time.Microsecond
	}
	ctx, cancel := context.WithTimeout(c.ctx, limit)
	defer cancel()
	if change(ctx, id) == nil {
		c.voters = c.voters[1:]
	}
	if fails {
		c.toggle(leader)
	}
}

func TestALiveMajorityAlwaysElects(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			c := &churn{cluster: startCluster(t, 3, only(large)), random: rand.New(rand.NewPCG(seed, 0)), up: slices.Repeat([]bool{true}, churnNodes)}
			for node := range 3 {
				c.expect(node, large, nil, 0)
			}
			c.Add()
			c.Add()
			for range 20 {
				leader, voters := c.commit()
				c.changeMembers(leader, voters)
				for range c.random.IntN(3) {
					c.toggle(c.random.IntN(churnNodes))
				}
				// Nodes start only until there is a majority, so that it is mostly a bare one.
				for !c.hasMajority() {
					if node := c.random.IntN(churnNodes); !c.up[node] {
						c.toggle(node)
					}
				}
				t.Logf("up %v, voters %v", c.up, c.voters)
			}
			leader, _ := c.commit()
			c.expect(leader, large, c.keys, 10)
		})
	}
}
