package partition_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

// Late events land on days that sweeps delete, before and after them and in any grouping.
func TestReplicasAgreeOnActivityAcrossItsSweeps(t *testing.T) {
	r, random := newTestReplica(t, 0), rand.New(rand.NewPCG(1, 0))
	today, sequence := record.Day(epoch.UnixMilli()), uint64(0)
	sweep := func(beforeDay uint32) {
		r.Apply(sweepCommand(&record.Sweep{Sequence: sequence, ActivityBeforeDay: beforeDay}))
		sequence++
	}
	for n := range 600 {
		if random.IntN(15) == 0 {
			sweep(today + uint32(random.IntN(3)))
		}
		made := epoch.Add(time.Duration(random.IntN(3))*24*time.Hour + time.Duration(n)*time.Millisecond)
		generator := new(ids.Generator) // One that is used again never goes back in time.
		r.Apply(acceptCommand(generator.New(made, 0), "", "payload"))
		if n%100 == 99 {
			r.RequireSameAfterReplay(random)
		}
	}
	sweep(today + 2)
	if left := r.Contents(keys.ActivityOn(nil, 0), keys.ActivityOn(nil, today+3)); len(left) != 1 {
		t.Errorf("%d minutes are left, want only that of the last day", len(left))
	}
}
