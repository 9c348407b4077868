package filter

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/rules/internal/rulestest"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/view"
	"github.com/hookwheel/hookwheel/sched"
)

func TestAProjectsHeavyEventsDelayNoLightOneAndTakeTurnsWithOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers, filter := NewWorkers(1), compile(t, `body == null`)
		heavy := rulestest.Event(rulestest.Gzipped(strings.Repeat(" ", 1<<20)), rulestest.AsGzip)
		entered, leave := make(chan byte, 5), make(chan struct{})
		for _, project := range []byte("aaaab") {
			go func() {
				subject := NewSubject(t.Context(), sched.Owner{Project: [16]byte{project}}, heavy, workers)
				defer subject.Close()
				if _, err := filter.Matches(subject); err != nil {
					t.Error(err)
				}
				entered <- project
				<-leave
			}()
			synctest.Wait()
		}
		light := NewSubject(t.Context(), sched.Owner{Project: [16]byte{'a'}}, rulestest.Event(rulestest.Gzipped(`{"a": 1}`), rulestest.AsGzip), workers)
		if matches, err := compile(t, `body.a == 1`).Matches(light); !matches || len(entered) != 1 {
			t.Errorf("a light event: %t, %v, with %d heavy ones under way", matches, err, len(entered))
		}
		light.Close()
		var order []byte
		for range cap(entered) {
			order = append(order, <-entered)
			time.Sleep(time.Millisecond) // This is the time that the project is charged.
			leave <- struct{}{}
		}
		if synctest.Wait(); string(order) != "abaaa" || workers.Status().Used != 0 {
			t.Errorf("the projects went in the order %s, and %d workers are still taken", order, workers.Status().Used)
		}
	})
}

func TestAFilterStopsWaitingWithItsContext(t *testing.T) {
	workers, filter := NewWorkers(1), compile(t, `!body.text.contains("b")`)
	e := rulestest.Event(`{"text": "` + strings.Repeat("a", 2*heavyCost) + `"}`)
	first := NewSubject(t.Context(), sched.Owner{}, e, workers)
	defer first.Close()
	for range 2 {
		if matches, err := filter.Matches(first); !matches || workers.Status().Used != 1 {
			t.Fatalf("%t, %v, with %d workers taken", matches, err, workers.Status().Used)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	second := NewSubject(ctx, sched.Owner{}, e, workers)
	defer second.Close()
	if _, err := filter.Matches(second); err == nil {
		t.Error("a heavy filter ran without a worker")
	}
}

func TestCostlyFiltersShareOneTurnBesideOneThatIsHeavyOnlyOnALargeBody(t *testing.T) {
	workers, small := NewWorkers(1), rulestest.Event(`{"list": [`+strings.Repeat("0,", 100)+`0]}`)
	for source, c := range map[string]struct {
		event view.Event
		want  sched.Class
	}{
		`body.list.all(a, body.list.all(b, true))`: {small, sched.TimedOut},
		`size(body.text) > 0`:                      {rulestest.Event(`{"text": "` + strings.Repeat("a", 2*heavyCost) + `"}`), sched.Responsive},
	} {
		filter, subject := compile(t, source), NewSubject(t.Context(), sched.Owner{}, c.event, workers)
		for range 2 {
			if matches, err := filter.Matches(subject); !matches {
				t.Fatal(err)
			}
		}
		if subject.Close(); subject.meter.turn.owner.Class != c.want {
			t.Errorf("%s has the class %d", source, subject.meter.turn.owner.Class)
		}
	}
}
