package sched

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTurnsMatchSlices(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var queues [2]Turns[int]
	var model [2][]int
	turns := make([]Turn[int], 12)
	leave := func(n int) {
		for q := range model {
			model[q] = slices.DeleteFunc(model[q], func(m int) bool { return m == n })
		}
	}
	for step := range 20_000 {
		q, n := random.IntN(2), random.IntN(len(turns))
		switch random.IntN(4) {
		case 0:
			turns[n].Leave()
			leave(n)
		case 1:
			got, ok := queues[q].Pop()
			if ok != (len(model[q]) > 0) || ok && got != model[q][0] {
				t.Fatalf("step %d: popped %d, %t from %v", step, got, ok, model[q])
			}
			if ok {
				leave(got)
			}
		default:
			turns[n].Value = n
			queues[q].Join(&turns[n])
			if !slices.Contains(model[q], n) {
				leave(n)
				model[q] = append(model[q], n)
			}
		}
		if queues[0].Len() != len(model[0]) || queues[1].Len() != len(model[1]) {
			t.Fatalf("step %d: lengths %d and %d, want those of %v", step, queues[0].Len(), queues[1].Len(), model)
		}
		if want := slices.Contains(model[0], n) || slices.Contains(model[1], n); turns[n].Waiting() != want {
			t.Fatalf("step %d: Waiting() = %t", step, !want)
		}
	}
}
