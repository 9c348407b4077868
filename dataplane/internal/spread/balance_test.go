package spread

import (
	"slices"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
)

// view is what one node knows of a cluster's leaders, by partition.
type view struct {
	self    raftlog.NodeID
	leaders []raftlog.NodeID
}

func (v *view) NodeID() raftlog.NodeID { return v.self }

func (v *view) Leader(group raftlog.GroupID) raftlog.NodeID {
	return v.leaders[group-partition.GroupOf(0)]
}

func newBalancer(t *testing.T, v *view) *Balancer {
	table := routing.NewTable()
	if err := table.Apply(routing.Update{Partitions: len(v.leaders)}); err != nil {
		t.Fatal(err)
	}
	return &Balancer{Leaders: v, Table: table}
}

func TestLeadersGetEqualLoadsAndKeepTheirOwnEventsWhereTheyCan(t *testing.T) {
	leaders := []raftlog.NodeID{"a", "b", "c", "a"}
	for name, test := range map[string]struct {
		perMillisecond map[raftlog.NodeID]int
		leastKept      float64
	}{
		"all nodes take events":     {map[raftlog.NodeID]int{"a": 4, "b": 4, "c": 4}, 0.99},
		"one takes them all":        {map[raftlog.NodeID]int{"a": 12}, 0.3},
		"two take them":             {map[raftlog.NodeID]int{"a": 8, "b": 4}, 0.6},
		"one that leads takes none": {map[raftlog.NodeID]int{"d": 12}, 0},
	} {
		balancers := map[raftlog.NodeID]*Balancer{}
		for node := range test.perMillisecond {
			balancers[node] = newBalancer(t, &view{node, leaders})
		}
		loads, kept, total := map[raftlog.NodeID]float64{}, 0.0, 0.0
		for ms := range int64(10_000) {
			for node, count := range test.perMillisecond {
				for range count {
					number := balancers[node].Place(1, time.UnixMilli(ms))
					for _, b := range balancers {
						b.Applied(number, 1)
					}
					if ms < 3000 {
						continue
					}
					if loads[leaders[number]]++; leaders[number] == node {
						kept++
					}
					total++
				}
			}
		}
		all := []float64{loads["a"], loads["b"], loads["c"]}
		if slices.Max(all) > 1.15*slices.Min(all) || kept/total < test.leastKept {
			t.Errorf("%s: the loads are %v, and %.2f of the events stayed on their node", name, loads, kept/total)
		}
	}
}

func TestEventsAvoidAPartitionThatHasLostItsLeader(t *testing.T) {
	v := &view{"a", []raftlog.NodeID{"a", "a", "b"}}
	b, now := newBalancer(t, v), time.UnixMilli(0)
	b.Place(1, now)
	v.leaders[0], v.leaders[1] = "", ""
	for range 100 {
		if number := b.Place(1, now); number != 2 {
			t.Fatalf("an event went to partition %d", number)
		}
	}
	v.leaders[2] = ""
	if number := b.Place(1, now); number > 2 {
		t.Fatalf("with no leader at all, an event went to partition %d", number)
	}
}
