package raftlog_test

import (
	"bytes"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/raftlog"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

func scrubbingOften(_ int, config *raftlog.Config) { config.ScrubInterval = 20 * time.Millisecond }

// logContains reports whether any file of a node's log holds a key's value.
func (c *cluster) logContains(node int, key string, size int) bool {
	fs := c.FS(node)
	dir := fs.PathJoin(c.Dir(node), "log")
	names, err := fs.List(dir)
	must(c.t, err)
	for _, name := range names {
		file, err := fs.Open(fs.PathJoin(dir, name))
		if err != nil { // It has just been renamed or deleted.
			return c.logContains(node, key, size)
		}
		data, _ := io.ReadAll(file)
		must(c.t, file.Close())
		if bytes.Contains(data, valueOf(key, size)) {
			return true
		}
	}
	return false
}

func TestAQuietLogLetsGoOfItsEntries(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, only(large), scrubbingOften)
	c.put(0, large, "body", 100)
	if !c.logContains(c.Leader(large), "body", 100) {
		t.Fatal("the last entry is not in the log")
	}
	c.put(0, large, "later", 0)
	for node := range 3 {
		c.awaitApplied(node, large)
		raftlogtest.Eventually(t, "the entry is in no log file", func() bool { return !c.logContains(node, "body", 100) })
	}
	c.Crash(0, 1, 2)
	for node := range 3 {
		c.Restart(node)
	}
	c.expect(0, large, []string{"body"}, 100)
}

func TestLogIsKeptForAMemberThatIsAwayUntilItHasExpired(t *testing.T) {
	t.Parallel()
	var expired, scrubs atomic.Uint64
	c := &cluster{t: t, ctx: patient(t)}
	c.Cluster = raftlogtest.Start(t, 3, func(node int) []raftlog.GroupConfig {
		return []raftlog.GroupConfig{{ID: large, Machine: new(keyValues), Expired: func() uint64 {
			if node == 0 {
				scrubs.Add(1)
			}
			return expired.Load()
		}}}
	}, scrubbingOften)
	c.expect(2, large, nil, 0)
	c.Stop(2)
	c.put(0, large, "body", 100)
	c.expect(0, large, nil, 0)
	goal := scrubs.Load() + 30
	raftlogtest.Eventually(t, "many scrubs have passed", func() bool { return scrubs.Load() > goal })
	if !c.logContains(0, "body", 100) {
		t.Fatal("an entry that a member lacks was dropped")
	}

	expired.Store(c.group(0, large).Status().Applied)
	for node := range 2 {
		raftlogtest.Eventually(t, "the entry is in no log file", func() bool { return !c.logContains(node, "body", 100) })
	}
	c.Restart(2)
	c.expect(2, large, []string{"body"}, 100)
}

func TestOneReplicasScrubDoesNotWaitForAnothers(t *testing.T) {
	t.Parallel()
	var overlapped atomic.Bool
	meeting := make(chan struct{})
	meet := func() uint64 {
		select {
		case meeting <- struct{}{}:
		case <-meeting:
			overlapped.Store(true)
		case <-time.After(100 * time.Millisecond):
		}
		return 0
	}
	raftlogtest.Start(t, 1, func(int) (configs []raftlog.GroupConfig) {
		for _, id := range manyGroups(2) {
			configs = append(configs, raftlog.GroupConfig{ID: id, Machine: new(keyValues), Expired: meet})
		}
		return configs
	}, scrubbingOften)
	raftlogtest.Eventually(t, "two scrubs have overlapped", overlapped.Load)
}
