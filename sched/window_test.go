package sched

import (
	"math/rand/v2"
	"testing"
)

// roundTrips keeps the window full for some rounds, and returns the outcomes.
// fails is told each call's place in its round.
func roundTrips(w *Window, rounds int, fails func(place int) bool) (succeeded, failed int) {
	for range rounds {
		for place := range w.Limit() {
			if fails(place) {
				w.Overloaded()
				failed++
			} else {
				w.Succeeded(true)
				succeeded++
			}
		}
	}
	return succeeded, failed
}

func never(int) bool { return false }

// A receiver that takes 200 ms makes five round trips a second.
const roundsPerSecond = 5

func TestWindowOpensQuickly(t *testing.T) {
	var w Window
	if w.Limit() != 8 {
		t.Errorf("the first limit is %d", w.Limit())
	}
	roundTrips(&w, 2*roundsPerSecond, never)
	if rate, _ := roundTrips(&w, roundsPerSecond, never); rate < 2000 || w.Limit() != MaxWindow {
		t.Errorf("the third second gives %d with a limit of %d", rate, w.Limit())
	}
}

func TestWindowGrowsOnlyWhenFull(t *testing.T) {
	var w Window
	for range 1000 {
		w.Succeeded(false)
	}
	if w.Limit() != 8 {
		t.Errorf("the limit is %d", w.Limit())
	}
}

func TestWindowRecoversFromAnOutage(t *testing.T) {
	var w Window
	roundTrips(&w, 10, never)
	roundTrips(&w, 10, func(int) bool { return true })
	if w.Limit() != 2 {
		t.Errorf("in an outage the limit is %d", w.Limit())
	}
	if roundTrips(&w, 5*roundsPerSecond, never); w.Limit() != MaxWindow {
		t.Errorf("five seconds after it the limit is %d", w.Limit())
	}
}

func TestWindowIgnoresStrayFailures(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	stray := func(int) bool { return random.IntN(100) == 0 }
	var w Window
	roundTrips(&w, 20*roundsPerSecond, stray)
	if rate, _ := roundTrips(&w, roundsPerSecond, stray); rate < 2000 {
		t.Errorf("with 1%% of attempts failing the rate is %d", rate)
	}
}

func TestWindowSettlesAtTheRecipientsCapacity(t *testing.T) {
	for _, capacity := range []int{2, 5, 40, 300} {
		var w Window
		beyond := func(place int) bool { return place >= capacity }
		roundTrips(&w, 20, beyond)
		succeeded, failed := roundTrips(&w, 200, beyond)
		if succeeded < 200*capacity*9/10 || failed > succeeded/12 {
			t.Errorf("capacity %d: %d succeeded and %d failed in 200 rounds", capacity, succeeded, failed)
		}
	}
}
