package raftlog_test

import (
	"testing"

	"github.com/hookwheel/hookwheel/raftlog"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

func TestANodeThatMayNotLeadHandsOverEvenIfOnlyItCanBeElected(t *testing.T) {
	forBothLogs(t, func(t *testing.T, id raftlog.GroupID) {
		c := startCluster(t, 3, only(id))
		barred := c.Leader(id)
		behind, gone := (barred+1)%3, (barred+2)%3
		c.Host(barred).SetMayLead(false)
		raftlogtest.Eventually(t, "another node leads", func() bool { return c.Leader(id) != barred })

		c.Stop(behind)
		keys := c.fill(barred, id, "key", 3, 10)
		c.Stop(gone)
		c.Restart(behind)
		c.expect(behind, id, keys, 10)
		if leader, leads := c.Leader(id), c.machine(barred, id).leads.Load(); leader != behind || leads != 0 {
			t.Fatalf("node %d leads, want %d; the barred machine leads %d times", leader, behind, leads)
		}
	})
}
