package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
	"github.com/hookwheel/hookwheel/raftlog/raftlogtest"
)

func TestEachChangeTakesEffectOnceAcrossALeadersCrash(t *testing.T) {
	t.Parallel()
	nodes := make([]*fixture, 3)
	cluster := raftlogtest.Start(t, len(nodes), func(i int) []raftlog.GroupConfig {
		nodes[i] = &fixture{t: t, Catalog: New(routing.NewTable(), nil, slog.New(slog.DiscardHandler))}
		return []raftlog.GroupConfig{nodes[i].GroupConfig()}
	})
	attach := func(i int) { nodes[i].Attach(cluster.Host(i), cluster.Host(i).Group(Group)) }
	for i := range nodes {
		attach(i)
	}
	leader := cluster.Leader(Group)
	var group sync.WaitGroup
	var confirmed, unknown atomic.Int32
	const each = 15
	for _, node := range []*fixture{nodes[(leader+1)%3], nodes[(leader+2)%3]} {
		group.Go(func() {
			if err := node.Initialize(t.Context(), testPartitions, adminToken); err != nil {
				t.Error(err)
			}
			for range each {
				// The name comes from a tally, so a change that ran twice would show.
				err := node.try(func(s *Scope) error {
					tally := string(s.tx.Get("cluster/tally"))
					s.tx.Put("cluster/tally", []byte(tally+"|"))
					return addChannel(fmt.Sprint("c", len(tally)))(s)
				})
				switch {
				case err == nil:
					confirmed.Add(1)
				case errors.Is(err, ErrUnavailable):
					unknown.Add(1)
				default:
					t.Error(err)
				}
			}
		})
	}
	raftlogtest.Eventually(t, "some changes", func() bool { return confirmed.Load() >= 5 })
	cluster.Crash(leader)
	group.Wait()
	cluster.Restart(leader)
	attach(leader)

	ctx, cancel := context.WithTimeout(t.Context(), raftlogtest.Patience)
	defer cancel()
	for i, node := range nodes {
		raftlogtest.Eventually(t, "catching up", func() bool { return node.CatchUp(ctx) == nil })
		tally := int32(len(node.value("cluster/tally")))
		if tally < confirmed.Load() || tally > confirmed.Load()+unknown.Load() {
			t.Errorf("node %d has %d changes; %d were confirmed and %d unknown", i, tally, confirmed.Load(), unknown.Load())
		}
		if node.routedChannel(fmt.Sprint("c", tally-1)) == nil || node.table.Index() != node.Index() {
			t.Errorf("node %d does not route by its catalog", i)
		}
	}
}
