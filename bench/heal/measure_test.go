package heal

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestAWindowIsChargedForItsRequestsWheneverTheyEnd(t *testing.T) {
	const s = time.Second
	var line timeline
	line.add(trial.Answer{Due: 9 * s, End: 11 * s})
	line.add(trial.Answer{Due: 11 * s, End: 16 * s, Channel: 1})
	line.add(trial.Answer{Due: 12 * s, End: 13 * s, Channel: 1, Problem: "status 503"})
	line.add(trial.Answer{Due: 14 * s, End: 15 * s, Channel: 2})
	if w := line.window(10*s, 12*s); w.AcceptedPerSecond != 0.5 || w.Requests != 1 || w.Failed != 0 || w.Latency.P99 < 5000 {
		t.Errorf("with one late answer: %+v", w)
	}
	if w := line.window(12*s, 14*s); w.AcceptedPerSecond != 0 || w.Failed != 1 || w.Latency.P99 < 60_000 || w.FirstProblem != "status 503" {
		t.Errorf("with one refusal: %+v", w)
	}
	if at, found := line.firstAccepted(1, 10*s); at != 15*s || !found {
		t.Errorf("partition 1 first accepted at %s, want 15s", at)
	}
	if _, found := line.firstAccepted(0, 10*s); found {
		t.Error("a request from before the kill counts as acceptance after it")
	}
}

// statusWith has a replica of node c in each group. Partition 1 has the given one, and the others are level.
func statusWith(replica *hookwheelv1.Replica) *hookwheelv1.Cluster {
	group := func() *hookwheelv1.ReplicaGroup {
		return &hookwheelv1.ReplicaGroup{Leader: "a", CommitIndex: 100, Replicas: []*hookwheelv1.Replica{levelReplica()}}
	}
	status := &hookwheelv1.Cluster{Catalog: group(), Partitions: []*hookwheelv1.ReplicaGroup{group(), group(), group(), group()}}
	status.Partitions[1].Replicas[0] = replica
	return status
}

func levelReplica() *hookwheelv1.Replica {
	return &hookwheelv1.Replica{Node: "c", NodeId: "new", Voter: true, Reachable: true, AppliedIndex: 100}
}

func TestANodeIsLevelOnlyAsAVoterWithAllThatWasCommitted(t *testing.T) {
	for name, test := range map[string]struct {
		change       func(*hookwheelv1.Replica)
		done, midway bool
	}{
		"level":             {change: func(*hookwheelv1.Replica) {}, done: true},
		"behind":            {change: func(r *hookwheelv1.Replica) { r.AppliedIndex-- }},
		"no vote":           {change: func(r *hookwheelv1.Replica) { r.Voter = false }},
		"the former member": {change: func(r *hookwheelv1.Replica) { r.NodeId = "old" }},
		"being copied":      {change: func(r *hookwheelv1.Replica) { r.Copy = &hookwheelv1.ReplicaCopy{DoneBytes: 1} }, midway: true},
	} {
		replica, p := levelReplica(), progress{name: "c", formerID: "old"}
		test.change(replica)
		p.observe(statusWith(replica))
		p.observe(statusWith(replica))
		if p.done() != test.done || p.midway() != test.midway || p.victim() != "a" {
			t.Errorf("%s: done %t, midway %t, victim %q", name, p.done(), p.midway(), p.victim())
		}
	}
}

func TestAnAllowanceAppliesToEachGroup(t *testing.T) {
	if c := (counter{0, 3}); c.sum() != 3 || c.beyond(1) != 2 {
		t.Errorf("the sum is %v, and %v beyond 1; want 3 and 2", c.sum(), c.beyond(1))
	}
}

func TestAPlainCopyMovesTheStoresFilesAndLeavesNothing(t *testing.T) {
	dir, scratch := t.TempDir(), t.TempDir()
	for _, name := range []string{"1.sst", "2.blob", "3.log"} {
		if err := os.WriteFile(filepath.Join(dir, name), make([]byte, 1<<20), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	paths, bytes, err := storeFiles(dir)
	if err != nil || bytes != 2<<20 {
		t.Fatalf("the store has %d bytes: %v", bytes, err)
	}
	moved, err := plainCopy(t.Context(), append(paths, filepath.Join(dir, "compacted.sst")), scratch)
	if left, _ := os.ReadDir(scratch); err != nil || moved.Bytes != bytes || len(left) > 0 {
		t.Errorf("moved %s and left %v: %v", moved, left, err)
	}
}
