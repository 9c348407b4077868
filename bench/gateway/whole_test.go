package gateway

import (
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func wholeCluster() *hookwheelv1.Cluster {
	status := &hookwheelv1.Cluster{Catalog: &hookwheelv1.ReplicaGroup{Leader: "a"}, Partitions: []*hookwheelv1.ReplicaGroup{{Leader: "a"}}}
	for range Replicas {
		status.Nodes = append(status.Nodes, &hookwheelv1.Node{Reachable: true, Ready: true, State: hookwheelv1.NodeState_NODE_STATE_ACTIVE})
		for _, group := range []*hookwheelv1.ReplicaGroup{status.Catalog, status.Partitions[0]} {
			group.Replicas = append(group.Replicas, &hookwheelv1.Replica{Voter: true, Reachable: true, Lag: 3})
		}
	}
	return status
}

// Wiping a disk in any of these states could lose data through no fault of Hookwheel's.
func TestNoFaultStartsOnAWeakenedCluster(t *testing.T) {
	if err := CheckWhole(wholeCluster(), Replicas); err != nil {
		t.Fatal(err)
	}
	for name, weaken := range map[string]func(*hookwheelv1.Cluster){
		"a node is missing":         func(c *hookwheelv1.Cluster) { c.Nodes = c.Nodes[1:] },
		"a node is starting":        func(c *hookwheelv1.Cluster) { c.Nodes[0].Ready = false },
		"a node is leaving":         func(c *hookwheelv1.Cluster) { c.Nodes[0].State = hookwheelv1.NodeState_NODE_STATE_LEAVING },
		"the catalog has no leader": func(c *hookwheelv1.Cluster) { c.Catalog.Leader = "" },
		"a replica has no vote yet": func(c *hookwheelv1.Cluster) { c.Partitions[0].Replicas[2].Voter = false },
		"a replica is damaged":      func(c *hookwheelv1.Cluster) { c.Partitions[0].Replicas[2].Damage = "a table" },
		"a replica is being filled": func(c *hookwheelv1.Cluster) { c.Partitions[0].Replicas[2].Copy = &hookwheelv1.ReplicaCopy{} },
		"a replica is far behind":   func(c *hookwheelv1.Cluster) { c.Partitions[0].Replicas[2].Lag = toleratedLag + 1 },
	} {
		status := wholeCluster()
		weaken(status)
		if CheckWhole(status, Replicas) == nil {
			t.Errorf("%s, and the cluster counts as whole", name)
		}
	}
}
