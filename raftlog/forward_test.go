package raftlog

import (
	"slices"
	"testing"

	"github.com/hookwheel/hookwheel/sched"
)

func TestChargesSurviveTheirEncodingAndNoPartOfItPasses(t *testing.T) {
	a, b := Charge{Owner: sched.Owner{Project: [16]byte{1}}, Work: 1}, Charge{Owner: sched.Owner{Endpoint: [16]byte{2}, Class: sched.Wide}, Work: 300}
	charges := []Charge{a, a, a, b, {}, a}
	encoded := encodeCharges(charges)
	if got := decodeCharges(encoded, len(charges)); !slices.Equal(got, charges) {
		t.Errorf("got %v", got)
	}
	for length := range encoded {
		if decodeCharges(encoded[:length], len(charges)) != nil || decodeCharges(encoded, 2) != nil {
			t.Fatalf("%d of %d bytes passed, or all passed for too few commands", length, len(encoded))
		}
	}
}
