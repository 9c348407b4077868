package diagnosis

import (
	"fmt"
	"strings"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// clusterOf has a node for each letter, and each group on three nodes in turn.
func clusterOf(nodes, down string, partitions int) *hookwheelv1.Cluster {
	group := func(first int) *hookwheelv1.ReplicaGroup {
		g := &hookwheelv1.ReplicaGroup{Partition: new(int32(first))}
		var up []string
		for i := range min(3, len(nodes)) {
			name := string(nodes[(first+i)%len(nodes)])
			g.Replicas = append(g.Replicas, &hookwheelv1.Replica{Node: name, Voter: true, Reachable: !strings.Contains(down, name)})
			if g.Replicas[i].Reachable {
				up = append(up, name)
			}
		}
		if len(up) > len(g.Replicas)/2 {
			g.Leader = up[0]
		}
		return g
	}
	cluster := &hookwheelv1.Cluster{Catalog: group(0)}
	for name := range strings.SplitSeq(nodes, "") {
		cluster.Nodes = append(cluster.Nodes, &hookwheelv1.Node{Name: name, Reachable: !strings.Contains(down, name)})
	}
	for number := range partitions {
		cluster.Partitions = append(cluster.Partitions, group(number))
	}
	return cluster
}

func TestReports(t *testing.T) {
	troubled := clusterOf("abc", "", 4)
	troubled.Partitions[2].Leader = ""
	troubled.Partitions[1].Replicas[0].Damage = "a checksum differs"
	troubled.Nodes[2].Fault = "its disk is nearly full"
	troubled.Nodes[0].Shortages = []*hookwheelv1.Shortage{{Share: "slots", Owner: "shop"}, {Share: "connections"}}

	for name, test := range map[string]struct {
		cluster           *hookwheelv1.Cluster
		findings, stopped int
		says              []string
	}{
		"a lone node":   {clusterOf("a", "", 4), 0, 0, []string{"Healthy 4 0–3"}},
		"one of three":  {clusterOf("abc", "c", 256), 1, 0, []string{"Node c is unreachable", "could stop all 256 partitions", "spare 256 0–255"}},
		"two of three":  {clusterOf("abc", "bc", 256), 3, 256, []string{"No majority in all 256 partitions", "Start b and c", "cannot be changed"}},
		"two of five":   {clusterOf("abcde", "de", 256), 1, 102, []string{"102 of 256 partitions", "other partitions keep working", "2–3, 7–8,", "and 78 more"}},
		"other trouble": {troubled, 4, 1, []string{"elected in partition 2", "Its disk is nearly full.", "files on b", "slots (mostly taken by shop) and connections."}},
	} {
		report := Of(test.cluster)
		text := fmt.Sprint(report.Findings, report.Classes)
		if len(report.Findings) != test.findings || len(report.Stopped) != test.stopped || len(text) > 2000 {
			t.Errorf("%s: %d findings and %d stopped partitions: %s", name, len(report.Findings), len(report.Stopped), text)
		}
		for _, want := range test.says {
			if !strings.Contains(text, want) {
				t.Errorf("%s: no %q in %s", name, want, text)
			}
		}
	}
}

func TestAdviceFitsWhatTheNodeCanKnowAndDo(t *testing.T) {
	catalogOnly := clusterOf("abcdefg", "abg", 4)
	catalogOnly.Partitions = catalogOnly.Partitions[2:]
	catalogOnly.Catalog.Replicas = append(catalogOnly.Catalog.Replicas, &hookwheelv1.Replica{Node: "g"})
	full, oneFull := clusterOf("a", "", 4), clusterOf("abc", "", 4)
	full.Nodes[0].Fault, oneFull.Nodes[0].Fault = "its disk is full", "its disk is full"
	full.Partitions[0].Leader = ""

	for name, test := range map[string]struct {
		cluster                  *hookwheelv1.Cluster
		tone, worstSays, nowhere string
	}{
		"cut off":            {clusterOf("abc", "bc", 4), "bad", "may be the one that is cut off", "cluster recover"},
		"with the majority":  {clusterOf("abcde", "de", 5), "bad", "cluster recover", "cut off"},
		"only the catalog":   {catalogOnly, "bad", "Start a and b, or", "--join"},
		"the only disk full": {full, "bad", "No node that this one reaches", "still accepted"},
		"one disk full":      {oneFull, "warn", "takes no events", "No node"},
	} {
		findings := Of(test.cluster).Findings
		if findings[0].Tone != test.tone || !strings.Contains(fmt.Sprint(findings[0]), test.worstSays) || strings.Contains(fmt.Sprint(findings), test.nowhere) {
			t.Errorf("%s: %v", name, findings)
		}
	}
}
