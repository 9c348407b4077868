package raftlog_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/raftlog"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

// manyGroups returns the ids of so many groups that are not small.
func manyGroups(count int) (groups []raftlog.GroupID) {
	for id := raftlog.GroupID(100); len(groups) < count; id++ {
		groups = append(groups, id)
	}
	return groups
}

// awaitQuiet waits for a stretch, longer than Raft's timeouts, in which no term
// ends and the nodes send each other nothing but shared heartbeats.
func (c *cluster) awaitQuiet(nodes int, groups []raftlog.GroupID) {
	c.t.Helper()
	const stretch = 3200 * time.Millisecond
	terms := func() (terms []uint64) {
		for _, id := range groups {
			terms = append(terms, c.group(c.Leader(id), id).Status().Term)
		}
		return terms
	}
	raftlogtest.Eventually(c.t, "the groups are quiet", func() bool {
		time.Sleep(2 * raftlog.HeartbeatInterval)
		termsBefore, began, before := terms(), time.Now(), c.Writes()
		for time.Since(began) < stretch {
			time.Sleep(raftlog.HeartbeatInterval)
			if sent := c.Writes() - before; sent > nodes*(nodes-1)*int(time.Since(began)/raftlog.HeartbeatInterval+2) {
				return false
			}
		}
		return slices.Equal(terms(), termsBefore)
	})
}

func TestIdleGroupsShareOneHeartbeatAndFailOver(t *testing.T) {
	t.Parallel()
	groups := manyGroups(12)
	c := startCluster(t, 3, groups)
	outsider := c.Add()
	for _, id := range groups {
		must(t, c.Host(outsider).Remove(id))
		c.put(outsider, id, "before", 10)
	}
	c.awaitQuiet(4, groups)

	leader := c.Leader(groups[0])
	c.Crash(leader)
	for _, id := range groups {
		raftlogtest.Eventually(t, "a node with no replica finds the new leader unasked", func() bool {
			known := c.Host(outsider).Leader(id)
			return known != "" && known != raftlogtest.ID(leader)
		})
		c.put(outsider, id, "after", 10)
	}
	c.Restart(leader)
	for _, id := range groups {
		c.expect(leader, id, []string{"before", "after"}, 10)
	}
}

func TestAnIdleLeaderThatIsCutOffIsReplacedAndAnswersNoQuery(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, only(large))
	c.put(0, large, "k", 10)
	c.awaitQuiet(3, only(large))
	leader := c.Leader(large)
	c.Isolate(leader)
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	outcome := make(chan error, 1)
	go func() {
		_, err := c.Host(leader).Query(ctx, large, []byte("k"))
		outcome <- err
	}()
	c.put((leader+1)%3, large, "k", 20)
	raftlogtest.Eventually(t, "the old leader has stepped down", func() bool { return c.group(leader, large).Status().Role != raftlog.Leader })
	cancel()
	if err := <-outcome; !errors.Is(err, context.Canceled) {
		t.Errorf("a query of the old leader ended with %v", err)
	}
	c.Heal(leader)
	c.expect(leader, large, []string{"k"}, 20)
}

func TestAFollowerThatRestartsInAnIdleGroupIsToldWhatIsCommitted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, only(large))
	keys := c.fill(0, large, "k", 3, 10)
	c.awaitQuiet(3, only(large))
	follower := (c.Leader(large) + 1) % 3
	c.Crash(follower) // Its state was never flushed, so it must apply the log again.
	c.Restart(follower)
	raftlogtest.Eventually(t, "it has applied the log, with no new entry", func() bool {
		_, err := get(c.group(follower, large), keys[len(keys)-1])
		return err == nil
	})
}

func TestGroupsKeepTheirOwnHeartbeatsUntilNoPeerIsOld(t *testing.T) {
	t.Parallel()
	var upgraded [3]atomic.Bool
	c := startCluster(t, 3, only(large), scrubbingOften, func(node int, config *raftlog.Config) {
		config.HasOldPeers = func() bool { return !upgraded[node].Load() }
	})
	for node := range upgraded {
		key := fmt.Sprint("k", node)
		c.put(node, large, key, 10)
		leader := c.Leader(large)
		c.Crash(leader)
		if _, err := c.Host((leader+1)%3).Query(c.ctx, large, []byte(key)); err != nil {
			t.Fatalf("reading with %d nodes upgraded: %v", node, err)
		}
		c.Restart(leader)
		upgraded[node].Store(true)
	}
	raftlogtest.Eventually(t, "the group's own connections are closed", func() bool {
		for pair := range 9 {
			if _, unshared := raftlog.IdleConnections(c.Host(pair/3), raftlogtest.ID(pair%3)); unshared > 0 {
				return false
			}
		}
		return true
	})
	c.awaitQuiet(3, only(large))
}

func TestACandidateThatLostAsksForRaftsOwnHeartbeat(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, only(large))
	c.put(0, large, "k", 10)
	leader := c.Leader(large)
	loser := (leader + 1) % 3
	c.Isolate(loser)
	if follows, agrees := raftlog.LoseElection(c.group(loser, large), raftlogtest.ID(leader)); agrees && !follows {
		t.Error("it agrees with shared heartbeats, and so would stay a candidate for good")
	}
	c.Heal(loser)
}

func TestAFailedHeartbeatClosesTheIdleConnectionsToItsNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, only(large))
	c.put(0, large, "k", 10)
	c.awaitQuiet(3, only(large))
	leader := c.Leader(large)
	silent := (leader + 1) % 3
	c.Isolate(silent)
	raftlogtest.Eventually(t, "no connection to the silent node is kept", func() bool {
		shared, _ := raftlog.IdleConnections(c.Host(leader), raftlogtest.ID(silent))
		return shared == 0
	})
	c.Heal(silent)
}

func TestAQuerySendsNoHeartbeatForOtherGroups(t *testing.T) {
	t.Parallel()
	const queries = 50
	groups := manyGroups(3)
	c := startCluster(t, 2, groups)
	for _, id := range groups {
		c.put(0, id, "k", 10)
	}
	raftlogtest.Eventually(t, "a group with the same leader is left out of most heartbeats", func() bool {
		slices.SortFunc(groups, func(a, b raftlog.GroupID) int { return c.Leader(a) - c.Leader(b) })
		asked, other := groups[1], groups[0]
		leader := c.Leader(asked)
		if c.Leader(other) != leader {
			other = groups[2]
		}
		contacts := map[time.Time]bool{}
		for range queries {
			_, err := c.Host(leader).Query(c.ctx, asked, []byte("k"))
			must(t, err)
			for _, member := range c.group(leader, other).Status().Members {
				if member.ID != raftlogtest.ID(leader) {
					contacts[member.LastContact] = true
				}
			}
		}
		return len(contacts) < queries/5
	})
}
