package raftlog_test

import (
	"testing"

	"github.com/hookwheel/hookwheel/raftlog"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

// The sender reuses its two buffers from the third chunk on.
func TestCheckpointOfSeveralChunksArrivesWhole(t *testing.T) {
	t.Parallel()
	const valueBytes = 512 << 10
	c := startCluster(t, 1, only(large), truncatingEvery(1<<20))
	keys := c.fill(0, large, "k", 20, valueBytes)
	must(t, c.group(0, large).Snapshot(c.ctx))
	joiner := c.Add()
	raftlog.StopOfferingCopies(c.Host(joiner))
	must(t, c.group(0, large).AddNonvoter(c.ctx, raftlogtest.ID(joiner)))
	c.expect(joiner, large, keys, valueBytes)
	if copies := c.group(joiner, large).Counters().Copies; copies != 0 {
		t.Fatalf("the joiner made %d copies of files", copies)
	}
}
