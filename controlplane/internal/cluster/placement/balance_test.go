package placement

import (
	"math/rand/v2"
	"testing"
	"time"
)

// setLoads gives the partitions loads, under leaders that have led for long.
func (m *model) setLoads(loads ...float64) {
	for i, load := range loads {
		m.Groups[i+1].Load, m.Groups[i+1].LedFor = load, time.Hour
	}
}

func TestBusyPartitionsGetLeadersOfTheirOwn(t *testing.T) {
	m := newModel(t, 6).grow(3)
	// By their number, these leaders are spread evenly.
	for i, leader := range []string{"n1", "n1", "n2", "n2", "n3", "n3"} {
		m.Groups[i+1].Leader = leader
	}
	m.setLoads(9000, 9000, 0, 0, 0, 9000)
	m.Groups[1].LedFor, m.Groups[2].LedFor = time.Second, time.Second
	for _, step := range m.settle() {
		if step.Partition < 2 {
			t.Fatalf("%v, although its leader is new", step)
		}
	}
	m.setLoads(9000, 9000, 0, 0, 0, 9000)
	m.settle()
	if a, b, c := m.Groups[1].Leader, m.Groups[2].Leader, m.Groups[6].Leader; a == b || a == c || b == c {
		t.Fatalf("the busy partitions are led by %s, %s and %s", a, b, c)
	}
}

func TestNoiseInTheLoadsMovesNoLeaderBackAndForth(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		means := make([]float64, 4+random.IntN(12))
		for i := range means {
			means[i] = float64(random.IntN(3)) * 5000 * random.Float64()
		}
		m := newModel(t, len(means)).grow(3 + random.IntN(3))
		moves := 0
		for round := range 300 {
			loads := make([]float64, len(means))
			for i, mean := range means {
				loads[i] = mean * (0.95 + 0.1*random.Float64())
			}
			m.setLoads(loads...)
			if steps := m.settle(); round > 0 {
				moves += len(steps)
			}
		}
		// A move that was just short of the margin may still come, once.
		if moves > len(means)/2 {
			t.Fatalf("seed %d: %d moves among %d partitions whose mean loads never changed", seed, moves, len(means))
		}
	}
}
