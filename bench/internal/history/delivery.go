package history

import (
	"fmt"
	"strconv"
	"time"
)

// index is a history arranged by event.
type index struct {
	History
	events     []eventState
	duplicated int
}

type eventState struct {
	// id is from the first acknowledgement or, failing that, the first arrival.
	id           ID
	acknowledged bool
	// taken has a bit for each endpoint that answered 200.
	taken uint32
}

func newIndex(h History) *index {
	x := &index{History: h, events: make([]eventState, len(h.Events))}
	for _, submission := range h.Submissions {
		if event := &x.events[submission.Event]; submission.Acknowledged() && !event.acknowledged {
			event.id, event.acknowledged = submission.EventID, true
		}
	}
	for _, arrival := range h.Arrivals {
		if !x.belongs(arrival) {
			continue
		}
		event, bit := &x.events[arrival.Event], uint32(1)<<arrival.Endpoint
		if event.id == (ID{}) {
			event.id = arrival.EventID
		}
		if event.taken&bit != 0 {
			x.duplicated++
		}
		if arrival.Taken {
			event.taken |= bit
		}
	}
	return x
}

// belongs reports whether an arrival is of a real event, at one of its endpoints.
func (x *index) belongs(a Arrival) bool {
	return a.Event >= 0 && a.Event < len(x.Events) && a.Endpoint.Stream() == x.Events[a.Event]
}

// eachOwed visits every delivery that an acknowledgement promised.
func (x *index) eachOwed(visit func(number int, endpoint Endpoint, arrived bool)) {
	for number, event := range x.events {
		for endpoint := range Endpoints {
			if event.acknowledged && endpoint != Primary && endpoint.Stream() == x.Events[number] {
				visit(number, endpoint, event.taken&(1<<endpoint) != 0)
			}
		}
	}
}

// Missing lists the event's id for each promised delivery that has not arrived.
func Missing(h History) (events []ID) {
	x := newIndex(h)
	x.eachOwed(func(number int, _ Endpoint, arrived bool) {
		if !arrived {
			events = append(events, x.events[number].id)
		}
	})
	return events
}

// lost counts what neither arrived nor is still being worked on.
func (x *index) lost(records Records) Invariant {
	result := Invariant{Name: NothingLost}
	x.eachOwed(func(number int, endpoint Endpoint, arrived bool) {
		id := x.events[number].id
		result.Expect(arrived || records.Pending[id], func() string { return fmt.Sprintf("%s never reached %s", id, endpoint) })
	})
	return result
}

func (x *index) altered() Invariant {
	result := Invariant{Name: NothingAltered}
	for _, arrival := range x.Arrivals {
		result.Expect(arrival.Intact && x.belongs(arrival), arrival.String)
	}
	return result
}

func (a Arrival) String() string {
	return fmt.Sprintf("%s (number %d) reached %s as %s at %s", a.EventID, a.Event, a.Endpoint, a.DeliveryID, a.Start.Round(time.Millisecond))
}

func (s Submission) String() string {
	return fmt.Sprintf("event number %d, sent to node%d at %s, got status %d %s at %s",
		s.Event, s.Node, s.Start.Round(time.Millisecond), s.Status, s.EventID, s.End.Round(time.Millisecond))
}

func (x *index) sameIDs() Invariant {
	result := Invariant{Name: SameIDs}
	for _, submission := range x.Submissions {
		if submission.Acknowledged() {
			result.Expect(submission.EventID != ID{} && submission.EventID == x.events[submission.Event].id, submission.String)
		}
	}
	// For each event and endpoint, one more than the place of its first arrival.
	firsts := make([][Endpoints]int32, len(x.events))
	for i, arrival := range x.Arrivals {
		if !x.belongs(arrival) {
			continue
		}
		first := &firsts[arrival.Event][arrival.Endpoint]
		if *first == 0 {
			*first = int32(i + 1)
		}
		sameDelivery := arrival.DeliveryID != ID{} && arrival.DeliveryID == x.Arrivals[*first-1].DeliveryID
		result.Expect(sameDelivery && arrival.EventID == x.events[arrival.Event].id, arrival.String)
	}
	return result
}

// Key is the idempotency key of the event with that number.
func Key(number int) string { return "event-" + strconv.Itoa(number) }

func (x *index) oneEventPerKey(records Records) Invariant {
	result := Invariant{Name: OneEventPerKey}
	stored := map[string]int{}
	for _, key := range records.RacingKeys {
		stored[key]++
	}
	for number, event := range x.events {
		if x.Events[number].Races() {
			count := stored[Key(number)]
			result.Expect(count == 1 || count == 0 && !event.acknowledged,
				func() string { return fmt.Sprintf("key %s has %d events", Key(number), count) })
		}
	}
	return result
}

func (x *index) oneFailover(records Records) Invariant {
	result := Invariant{Name: OneFailover}
	successors, deaths, dead := map[ID]int{}, map[ID]int{}, map[ID]bool{}
	for _, backup := range records.Backups {
		successors[backup.FailoverOf]++
	}
	for _, primary := range records.Primaries {
		if primary.Dead {
			dead[primary.ID] = true
			deaths[primary.Event]++
			result.Expect(successors[primary.ID] == 1,
				func() string { return fmt.Sprintf("%s has %d failovers", primary.ID, successors[primary.ID]) })
		}
	}
	for _, backup := range records.Backups {
		result.Expect(dead[backup.FailoverOf], func() string { return fmt.Sprintf("%s follows no dead delivery", backup.ID) })
	}
	for number, event := range x.events {
		if x.Events[number] == Failing && event.acknowledged && !records.Pending[event.id] {
			result.Expect(deaths[event.id] == 1, func() string { return fmt.Sprintf("%s has %d dead deliveries", event.id, deaths[event.id]) })
		}
	}
	return result
}
