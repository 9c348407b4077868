package filter

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/rulestest"
)

func TestAProjectsHeavyEventsDelayNoLightOneAndTakeTurnsWithOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, filter := NewGate(1), compile(t, `body == null`)
		heavy := rulestest.Event(rulestest.Gzipped(strings.Repeat(" ", 1<<20)), rulestest.AsGzip)
		entered, leave := make(chan byte, 5), make(chan struct{})
		for _, project := range []byte("aaaab") {
			go func() {
				subject := NewSubject(ids.ID{project}, heavy, gate)
				defer subject.Close()
				if _, err := filter.Matches(subject); err != nil {
					t.Error(err)
				}
				entered <- project
				<-leave
			}()
			synctest.Wait()
		}
		light := NewSubject(ids.ID{'a'}, rulestest.Event(rulestest.Gzipped(`{"a": 1}`), rulestest.AsGzip), gate)
		defer light.Close()
		if matches, err := compile(t, `body.a == 1`).Matches(light); !matches || len(entered) != 1 {
			t.Errorf("a light event: %t, %v, with %d heavy ones under way", matches, err, len(entered))
		}
		var order []byte
		for range cap(entered) {
			order = append(order, <-entered)
			leave <- struct{}{}
		}
		if string(order) != "abaaa" {
			t.Errorf("the projects went in the order %s", order)
		}
	})
}

func TestAGateAdmitsAsManyAsItHasSlotsAndKeepsNoIdleQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slots, events = 3, 10
		gate, leave := NewGate(slots), make(chan struct{})
		var inside atomic.Int32
		for n := range byte(events) {
			go func() {
				gate.Enter(ids.ID{n % 2})
				defer gate.Leave(ids.ID{n % 2})
				inside.Add(1)
				<-leave
				inside.Add(-1)
			}()
		}
		for left := int32(events); left > 0; left-- {
			if synctest.Wait(); inside.Load() != min(left, slots) {
				t.Errorf("%d of %d events are inside", inside.Load(), left)
			}
			leave <- struct{}{}
		}
		if synctest.Wait(); len(gate.queues) > 0 {
			t.Errorf("%d queues are left", len(gate.queues))
		}
	})
}

func TestASubjectTakesOneSlotForAllItsFilters(t *testing.T) {
	gate, filter := NewGate(2), compile(t, `!body.text.contains("b")`)
	subject := NewSubject(ids.ID{}, rulestest.Event(`{"text": "`+strings.Repeat("a", 2*heavyCost)+`"}`), gate)
	for range 2 {
		if matches, err := filter.Matches(subject); !matches || len(gate.slots) != 1 {
			t.Fatalf("%t, %v, with %d slots taken", matches, err, len(gate.slots))
		}
	}
	for range 2 {
		if subject.Close(); len(gate.slots) != 0 {
			t.Fatal("a closed subject keeps its slot")
		}
	}
}
