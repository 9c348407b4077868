package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// model is a cluster that takes steps as Raft would, and fails the test at any
// that is out of order or unsafe.
type model struct {
	t *testing.T
	Cluster
	joined int
	taken  []Step
}

func newModel(t *testing.T, partitions int) *model {
	m := &model{t: t, Cluster: Cluster{Groups: []Group{{Partition: Catalog}}}}
	first := m.join(true, true)
	m.Groups[0].Leader = first
	m.Groups[0].Replicas[0].Suffrage = Voter
	m.addPartitions(partitions)
	m.settle()
	return m
}

func (m *model) addPartitions(count int) {
	for range count {
		m.Groups = append(m.Groups, Group{Partition: len(m.Groups) - 1})
	}
}

func (m *model) join(data, control bool) string {
	m.joined++
	id := fmt.Sprintf("n%d", m.joined)
	m.Nodes = append(m.Nodes, Node{ID: id, Data: data, Control: control, Health: Steady})
	m.Groups[0].Replicas = append(m.Groups[0].Replicas, Replica{Node: id})
	return id
}

func (m *model) grow(nodes int) *model {
	for len(m.Nodes) < nodes {
		m.join(true, true)
	}
	m.settle()
	return m
}

func (m *model) node(id string) *Node {
	return &m.Nodes[slices.IndexFunc(m.Nodes, func(n Node) bool { return n.ID == id })]
}

// run lets replicas start and catch up, and groups lose and elect leaders.
func (m *model) run() {
	for i := range m.Groups {
		group := &m.Groups[i]
		for j := range group.Replicas {
			replica := &group.Replicas[j]
			replica.Running = m.node(replica.Node).Health >= Up
			replica.Current = replica.Running && replica.Suffrage != Outside
		}
		electors := Group{Replicas: group.where(func(r Replica) bool { return r.Suffrage == Voter && r.Current })}
		if !hasQuorum(*group) {
			group.Leader = ""
		} else if !electors.has(group.Leader) {
			group.Leader = electors.Replicas[0].Node
		}
	}
}

func hasQuorum(group Group) bool {
	return len(group.where(func(r Replica) bool { return r.Suffrage == Voter && r.Current })) > len(group.voters())/2
}

// settle takes steps until there are none, and returns them.
func (m *model) settle() []Step {
	m.t.Helper()
	start := len(m.taken)
	for m.run(); len(Steps(m.Cluster)) > 0; m.run() {
		if len(m.taken)-start > 100*len(m.Groups) {
			m.t.Fatalf("no end to the steps: %v\n%+v", m.taken[len(m.taken)-12:], m.Cluster)
		}
		m.take(Steps(m.Cluster)[0])
	}
	return m.taken[start:]
}

func (m *model) take(step Step) {
	m.t.Helper()
	m.taken = append(m.taken, step)
	group := &m.Groups[step.Partition+1]
	at := slices.IndexFunc(group.Replicas, func(r Replica) bool { return r.Node == step.Node })
	require := func(ok bool, what string) {
		m.t.Helper()
		if !ok {
			m.t.Fatalf("%v: %s\n%+v", step, what, m.Cluster)
		}
	}
	require(group.Leader != "" || step.Action == Found, "the group has no leader")
	votersBefore := len(group.voters())
	switch step.Action {
	case Found:
		require(len(group.Replicas) == 0, "it exists")
		for _, id := range Founders(m.Cluster) {
			group.Replicas = append(group.Replicas, Replica{Node: id, Suffrage: Voter, Running: true, Current: true})
		}
	case Place:
		require(at < 0 && m.node(step.Node).Data, "placed twice, or on a control node")
		group.Replicas = append(group.Replicas, Replica{Node: step.Node})
	case Add:
		require(group.Replicas[at].Suffrage == Outside && group.Replicas[at].Running, "not waiting to be added")
		group.Replicas[at].Suffrage = Nonvoter
	case Promote:
		require(group.Replicas[at].Suffrage == Nonvoter && group.Replicas[at].Current, "not caught up")
		require(step.Partition != Catalog || m.node(step.Node).Control, "a data node would vote in the catalog")
		group.Replicas[at].Suffrage = Voter
	case Transfer:
		require(group.Replicas[at].Suffrage == Voter && group.Replicas[at].Current, "cannot lead")
		group.Leader = step.Node
	case Demote, Remove:
		require(step.Node != group.Leader, "it leads")
		group.Replicas[at].Suffrage = map[Action]Suffrage{Demote: Nonvoter, Remove: Outside}[step.Action]
		if votersBefore == Copies && len(group.voters()) < Copies {
			require(m.node(step.Node).Intent == Leave, "fewer than three voters, though nobody asked")
		}
	case Unplace, Retire:
		require(group.Replicas[at].Suffrage == Outside, "a member's log would be erased")
		group.Replicas = slices.Delete(group.Replicas, at, at+1)
	}
	if step.Action == Retire {
		require(!slices.ContainsFunc(m.Groups, func(g Group) bool { return g.has(step.Node) }), "it still holds a replica")
		m.Nodes = slices.DeleteFunc(m.Nodes, func(n Node) bool { return n.ID == step.Node })
	}
	require(hasQuorum(*group), "the group lost its majority")
}

func (m *model) wantVoters(voters int) {
	m.t.Helper()
	for _, group := range m.Groups {
		if got := len(group.voters()); got != voters {
			m.t.Fatalf("%s has %d voters, want %d", GroupName(group.Partition), got, voters)
		}
	}
}

func (m *model) load(id string) (replicas, leaders int) {
	p := newPlanner(m.Cluster)
	return p.replicas[id], int(p.leads[id] / idleWeight)
}

func TestJoinersVoteOnlyOnceThereAreThree(t *testing.T) {
	m := newModel(t, 4).grow(2)
	m.wantVoters(1)
	if replicas, _ := m.load("n2"); replicas != 4 {
		t.Fatalf("the second node follows %d partitions, want 4", replicas)
	}
	m.grow(3).wantVoters(3)
	for _, node := range m.Nodes {
		if _, leaders := m.load(node.ID); leaders < 1 || leaders > 2 {
			t.Errorf("%s leads %d of 4 partitions", node.ID, leaders)
		}
	}
}

func TestNothingMovesToANodeThatHasJustReturned(t *testing.T) {
	m := newModel(t, 6).grow(4)
	m.node("n2").Health = Down
	for _, step := range m.settle() {
		if step.Action != Transfer {
			t.Fatalf("a short absence caused %v", step)
		}
	}
	m.node("n2").Health = Up
	if steps := m.settle(); len(steps) > 0 {
		t.Fatalf("a node that may fail again was given %v", steps)
	}
	m.node("n2").Health = Steady
	m.settle()
	if _, leaders := m.load("n2"); leaders == 0 {
		t.Fatal("a steady node leads nothing")
	}
}

func TestALostNodeIsReplacedOnlyWhereThereIsRoom(t *testing.T) {
	m := newModel(t, 4).grow(3)
	m.node("n2").Health = Lost
	m.settle()
	if replicas, _ := m.load("n2"); replicas != 4 {
		t.Fatalf("with no spare node, it kept %d of 4 replicas", replicas)
	}
	m.grow(4).wantVoters(3)
	if replicas, _ := m.load("n2"); replicas != 0 {
		t.Fatalf("with a spare node, it kept %d replicas", replicas)
	}
}

func TestDrain(t *testing.T) {
	for _, c := range []struct{ nodes, keeps, voters int }{{2, 4, 1}, {3, 4, 3}, {4, 0, 3}} {
		m := newModel(t, 4).grow(c.nodes)
		m.node("n1").Intent = Drain
		m.settle()
		m.wantVoters(c.voters)
		if replicas, leaders := m.load("n1"); replicas != c.keeps || leaders != 0 || m.Groups[0].Leader == "n1" {
			t.Errorf("of %d nodes, the drained one has %d replicas and %d leaders, want %d and 0", c.nodes, replicas, leaders, c.keeps)
		}
	}
}

func TestDrainingTheFollowerOfTwoKeepsItsCopies(t *testing.T) {
	m := newModel(t, 4).grow(2)
	m.node("n2").Intent = Drain
	if steps := m.settle(); len(steps) > 0 {
		t.Fatalf("it led nothing, and yet: %v", steps)
	}
}

func TestNothingIsRebuiltOnALowDisk(t *testing.T) {
	m := newModel(t, 4).grow(3)
	m.node("n2").Health = Lost
	low := m.join(true, true)
	m.node(low).DiskLow = true
	m.settle()
	if replicas, _ := m.load(low); replicas != 0 {
		t.Fatalf("it was given %d replicas", replicas)
	}

	// One that was placed before the disk ran low makes way.
	m.take(Step{Action: Place, Partition: 0, Node: low})
	m.grow(5).wantVoters(3)
	if replicas, _ := m.load(low); replicas != 0 {
		t.Fatalf("with a spare node, it kept %d replicas", replicas)
	}
}

func TestARunningNodeIsReplacedBeforeItIsRemoved(t *testing.T) {
	m := newModel(t, 4).grow(4)
	m.node("n1").Intent = Leave
	for m.run(); len(Steps(m.Cluster)) > 0; m.run() {
		m.take(Steps(m.Cluster)[0])
		if slices.ContainsFunc(m.Groups, func(g Group) bool { return len(g.voters()) < Copies }) {
			t.Fatalf("fewer than three voters after %v", m.taken[len(m.taken)-1])
		}
	}
	if len(m.Nodes) != 3 {
		t.Fatalf("%d nodes are left, want 3", len(m.Nodes))
	}
}

// Nodes join, fail, return, drain and leave at random, also in the middle of
// moves. The model checks each step; once calm returns the steps must end, in
// a full and even cluster.
func TestRandomHistoriesEndBalanced(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m := newModel(t, 1+random.IntN(8))
			for range 25 {
				m.disturb(random)
				for range random.IntN(12) {
					m.run()
					if steps := Steps(m.Cluster); len(steps) > 0 {
						m.take(steps[random.IntN(len(steps))])
					}
				}
			}
			for i := range m.Nodes {
				m.Nodes[i].Health = Steady
			}
			for range Copies {
				m.join(true, true)
			}
			m.settle()
			m.wantVoters(Copies)
			m.wantEven()
		})
	}
}

func (m *model) disturb(random *rand.Rand) {
	node := &m.Nodes[random.IntN(len(m.Nodes))]
	switch roll := random.IntN(10); {
	case roll < 3 && len(m.Nodes) < 7:
		role := random.IntN(4)
		m.join(role != 0, role != 1)
	case roll < 6:
		node.Health = Health(random.IntN(int(Steady) + 1))
	case roll < 7:
		node.Health = Steady
	case roll < 9 && node.Intent != Leave:
		node.Intent = Intent(random.IntN(int(Leave) + 1))
	default:
		m.addPartitions(1)
	}
}

func (m *model) wantEven() {
	m.t.Helper()
	p := newPlanner(m.Cluster)
	for _, node := range m.Nodes {
		if node.Intent == Leave || (node.Intent == Drain || !node.Data) && p.replicas[node.ID] > 0 {
			m.t.Fatalf("%+v is still a member, with %d replicas", node, p.replicas[node.ID])
		}
		for _, other := range m.Nodes {
			if other.Data && other.Intent == Stay && p.replicas[node.ID] > p.replicas[other.ID]+1 {
				m.t.Fatalf("uneven replicas: %v", p.replicas)
			}
		}
	}
	for _, group := range p.partitions() {
		for _, replica := range group.Replicas {
			if replica.Suffrage != Voter || p.leads[group.Leader] > p.leads[replica.Node]+idleWeight {
				m.t.Fatalf("%+v is not at rest; leaders: %v", group, p.leads)
			}
		}
	}
}
