package sched

import (
	"testing"
	"time"
)

func TestSuspectsLeaveMostOfTheBudget(t *testing.T) {
	now, b := time.Unix(1_800_000_000, 0), &Budget[int]{Slots: 512}
	takeAll := func(owner Owner) (taken int) {
		for ticket := new(Ticket[int]); ; taken++ {
			b.Join(ticket, owner, 1)
			if _, _, found := b.Next(now); !found {
				ticket.Leave()
				return taken
			}
		}
	}
	suspects := 0
	for project := range byte(10) {
		suspects += takeAll(Owner{Project: key(project), Class: Unproven}) + takeAll(Owner{Project: key(project), Class: TimedOut})
	}
	if suspects != 192 {
		t.Errorf("suspects took %d of 512 slots, want three eighths", suspects)
	}
	untried := takeAll(Owner{Class: Untried})
	if untried < 58 || untried > 64 {
		t.Errorf("untried queues took %d of 512 slots, want nearly an eighth", untried)
	}
	if taken := takeAll(owner(1, 1, 1)); taken < (320-untried)*9/10 || b.Used() >= b.Slots {
		t.Errorf("a responsive queue took %d of the %d slots that were left", taken, 320-untried)
	}
}

func TestSuspectsTakeTurnsWithOthersAndArePaced(t *testing.T) {
	now, b := time.Unix(1_800_000_000, 0), &Budget[string]{Slots: 8192}
	b.Join(&Ticket[string]{Value: "large suspect"}, Owner{Class: Unproven}, pacedFrom)
	b.Join(&Ticket[string]{Value: "suspect"}, Owner{Class: Unproven}, 1)
	b.Join(&Ticket[string]{Value: "responsive"}, Owner{}, 1)
	b.Join(&Ticket[string]{Value: "second responsive"}, Owner{}, 1)
	b.Join(&Ticket[string]{Value: "idle"}, Owner{Class: Idle}, 1)
	for _, want := range []string{"large suspect", "responsive", "idle", "second responsive", ""} {
		if got, _, _ := b.Next(now); got != want {
			t.Fatalf("next is %q, want %q", got, want)
		}
	}
	at, found := b.NextPaced(now)
	if got, _, _ := b.Next(at); !found || at.Sub(now) != suspectGap || got != "suspect" {
		t.Errorf("next is %q after %v", got, at.Sub(now))
	}
}
