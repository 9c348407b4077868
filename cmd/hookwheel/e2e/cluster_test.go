package e2e

import "testing"

func TestClusterCommands(t *testing.T) {
	nodes := layOut(t, 3, "--partitions", "1")
	for _, n := range nodes {
		if err := n.Start(); err != nil {
			t.Fatal(err)
		}
	}
	n := nodes[0]
	settle := func(size int) { must(n.Client.WaitSettled(limited(t), size))(t) }
	settle(3)
	wantLines(t, n.ok("cluster add-partitions 1"), "The cluster has 2 partitions.")
	settle(3)
	const replicas = `node1 \(lag \d+\), node2 \(lag \d+\), node3 \(lag \d+\)`
	wantLines(t, n.fails(0, "equal hashes", "cluster status --verify").stdout,
		`node2 all active true true 2 \d `+nodes[1].ClusterAddr+` \S+ -`, `catalog node\d \d+ \d+ \d+ `+replicas, `1 node\d \d+ \d+ \d+ `+replicas)

	wantLines(t, n.ok("cluster drain node2"), "state draining")
	wantLines(t, n.ok("cluster drain node2 --undo"), "state active")
	n.fails(1, "node9", "cluster drain node9")
	wantLines(t, n.ok("cluster remove node3"), "name node3", "state leaving")
	settle(2)
	wantNone(t, n.ok("cluster status"), "node3")
}
