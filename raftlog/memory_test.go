package raftlog_test

import (
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/raftlog"
)

func TestReplicasDivideTheBudgetForMemTables(t *testing.T) {
	t.Parallel()
	const budget, replicas = 4 << 20, 4
	c := startCluster(t, 1, nil, func(_ int, config *raftlog.Config) { config.MemTableBudget = budget })
	c.Host(0).ExpectReplicas(replicas)
	var configs []raftlog.GroupConfig
	for _, id := range manyGroups(replicas) {
		configs = append(configs, raftlog.GroupConfig{ID: id, Machine: new(keyValues), Format: 1, Bootstrap: []raftlog.NodeID{c.Host(0).NodeID()}})
	}
	for _, err := range c.Host(0).StartAll(configs) {
		must(t, err)
	}
	var total uint64
	for _, config := range configs {
		c.fill(0, config.ID, "k", 40, 100<<10)
		must(t, c.group(0, config.ID).View(func(state pebble.Reader) error {
			db := state.(*pebble.DB)
			err := db.Flush()
			total += db.Metrics().MemTable.Size
			return err
		}))
	}
	if total != budget {
		t.Errorf("the memtables have %d bytes together, want %d", total, budget)
	}
}
