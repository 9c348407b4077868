package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// at lists an endpoint's arrivals in the order in which they began.
func (x *index) at(endpoint Endpoint) (arrivals []Arrival) {
	for _, arrival := range x.Arrivals {
		if arrival.Endpoint == endpoint && x.belongs(arrival) {
			arrivals = append(arrivals, arrival)
		}
	}
	slices.SortStableFunc(arrivals, func(a, b Arrival) int { return cmp.Compare(a.Start, b.Start) })
	return arrivals
}

// inOrder wants each event's predecessor in its lane taken before the event first arrives.
// A repeat of an earlier event may come at any time, from a deposed leader.
func (x *index) inOrder() Invariant {
	result := Invariant{Name: InOrder}
	keys, predecessors, latest := map[int]int{}, map[int]int{}, map[Lane]int{}
	for _, keyed := range x.Keyed {
		keys[keyed.Event] = keyed.Key
	}
	for number, stream := range x.Events {
		if lane := (Lane{stream, keys[number]}); stream.InOrder() {
			if previous, found := latest[lane]; found {
				predecessors[number] = previous
			}
			latest[lane] = number
		}
	}
	taken := map[int]bool{}
	for endpoint := range Endpoints {
		if !endpoint.Stream().InOrder() {
			continue
		}
		for _, arrival := range x.at(endpoint) {
			before, follows := predecessors[arrival.Event]
			result.Expect(!follows || taken[before], func() string { return fmt.Sprintf("%s, before number %d was taken", arrival, before) })
			taken[arrival.Event] = taken[arrival.Event] || arrival.Taken
		}
	}
	return result
}

func (x *index) pauseKept() Invariant {
	result := Invariant{Name: PauseKept}
	for _, arrival := range x.at(PausedEndpoint) {
		result.Expect(arrival.Start >= x.Released, arrival.String)
	}
	return result
}

// limited lists the arrivals at an endpoint that came while its limit was binding.
func (x *index) limited(endpoint Endpoint) []Arrival {
	return slices.DeleteFunc(x.at(endpoint), func(a Arrival) bool { return a.Start >= x.Released || within(x.Lapses, a.Start) })
}

// LimitsBound reports whether each limited endpoint had an arrival before that
// time which no lapse excuses.
func LimitsBound(h History, before time.Duration) bool {
	h.Released = before
	x := &index{History: h}
	return len(x.limited(NarrowEndpoint)) > 0 && len(x.limited(SpreadNarrow)) > 0 && len(x.limited(PacedEndpoint)) > 0
}

func within(spans []Span, at time.Duration) bool {
	return slices.ContainsFunc(spans, func(span Span) bool { return span.contains(at) })
}

func (x *index) concurrency(rules Rules) Invariant {
	result := Invariant{Name: ConcurrencyKept}
	for _, endpoint := range []Endpoint{NarrowEndpoint, SpreadNarrow} {
		var ends []time.Duration
		for _, arrival := range x.limited(endpoint) {
			ends = append(slices.DeleteFunc(ends, func(end time.Duration) bool { return end <= arrival.Start }), arrival.End)
			result.Expect(len(ends) <= rules.MaxConcurrency, func() string { return fmt.Sprintf("%s, making %d at once", arrival, len(ends)) })
		}
	}
	return result
}

// rate runs the arrivals through a leaky bucket. Evenly spaced starts can bunch
// up on the way, but by no more than a timeout's worth.
func (x *index) rate(rules Rules) Invariant {
	result := Invariant{Name: RateKept}
	capacity := rules.RatePerSecond*rules.Timeout.Seconds() + 1
	var level float64
	var previous time.Duration
	for _, arrival := range x.limited(PacedEndpoint) {
		level = max(0, level-rules.RatePerSecond*(arrival.Start-previous).Seconds()) + 1
		previous = arrival.Start
		result.Expect(level <= capacity, func() string { return fmt.Sprintf("%s, %.0f ahead of the limit", arrival, level) })
	}
	return result
}
