package sched

import (
	"testing"
	"time"
)

func TestEachClassLeavesRoomForTheNext(t *testing.T) {
	now, b := time.Unix(1_800_000_000, 0), &Budget[int]{Slots: 64}
	var grants []Grant
	for _, c := range []struct {
		class Class
		upTo  int
	}{{Suspect, 24}, {Responsive, 56}, {Idle, 64}} {
		for b.Admits(c.class, now) {
			grants = append(grants, b.Take(c.class, 1, now))
		}
		if b.Used() != c.upTo {
			t.Fatalf("class %d fills the budget to %d, want %d", c.class, b.Used(), c.upTo)
		}
	}
	b.Grow(&grants[0], 100)
	for i := range grants {
		b.Shrink(&grants[i], 1)
		b.Shrink(&grants[i], 0)
	}
	if b.used != 0 || b.usedBySuspect != 0 {
		t.Errorf("%d slots are left, %d of them suspect", b.used, b.usedBySuspect)
	}
}

func TestClassesTakeTurnsAndManySuspectsArePaced(t *testing.T) {
	now, b := time.Unix(1_800_000_000, 0), &Budget[string]{Slots: 8192}
	b.Take(Suspect, pacedFrom, now)
	for name, class := range map[string]Class{"idle": Idle, "responsive": Responsive, "suspect": Suspect} {
		b.Join(&Turn[string]{Value: name}, class)
	}
	b.Join(&Turn[string]{Value: "second responsive"}, Responsive)
	for _, want := range []string{"responsive", "idle", "second responsive", ""} {
		if got, _ := b.Next(now); got != want {
			t.Fatalf("next is %q, want %q", got, want)
		}
	}
	at, found := b.NextPaced(now)
	if got, _ := b.Next(at); !found || at.Sub(now) != suspectGap || got != "suspect" {
		t.Errorf("next is %q after %v", got, at.Sub(now))
	}
}
