package raftlog_test

import (
	"runtime"
	"testing"
	"weak"

	"go.uber.org/goleak"

	"github.com/hookwheel/hookwheel/raftlog"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

// It is not parallel, since it counts goroutines.
func TestStoppedReplicasLeaveNothingBehind(t *testing.T) {
	before := goleak.IgnoreCurrent()
	c := startCluster(t, 3, []raftlog.GroupID{small, large})
	load := c.startLoad(large, "k", 1000, 0, 1, 2)
	load.awaitMore(100)
	c.expect(0, small, nil, 0)

	removed := weak.Make(c.group(0, large))
	must(t, c.Host(0).Remove(large))
	raftlogtest.Eventually(t, "the removed replica's memory is free", func() bool {
		runtime.GC()
		return removed.Value() == nil
	})
	for node := range 3 {
		c.Stop(node)
	}
	load.stop()
	var err error
	defer func() { must(t, err) }()
	raftlogtest.Eventually(t, "all goroutines have ended", func() bool {
		err = goleak.Find(before)
		return err == nil
	})
}
