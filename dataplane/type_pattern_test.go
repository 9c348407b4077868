package dataplane

import (
	"errors"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/accept"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/query"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func ofType(eventType string) func(*accept.Submission) {
	return func(s *accept.Submission) { s.Type = eventType }
}

func TestATypePatternMeansTheSameEverywhere(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, 200)
	patterns := []string{"order.*", "refund"}
	all := r.endpoint(to, &hookwheelv1.Endpoint{Paused: new(true)})
	some := r.endpoint(to, &hookwheelv1.Endpoint{Paused: new(true), EventTypes: patterns})
	events := &hookwheelv1.EventFilter{Types: patterns}
	deliveries := func() *deliveryFilter {
		return &deliveryFilter{EventTypes: patterns, Endpoints: []string{ids.Endpoint.Format(all)}}
	}
	tail, err := r.plane.History.Tail(t.Context(), r.scope(), events)
	must(t, err)
	for _, eventType := range []string{"order.paid", "order.item.added", "refund", "order", "orders.paid", "refund.made", ""} {
		r.publish("x", ofType(eventType))
	}

	const want = 3
	tailed := 0
	_, err = tail.Poll(t.Context(), func(*hookwheelv1.TailEventsResponse) error { tailed++; return nil })
	must(t, err)
	listed, err := r.plane.History.Events(t.Context(), r.scope(), events, query.Paging{Size: 10})
	if must(t, err); r.queue(some).Pending != want || tailed != want || len(listed.Items) != want {
		t.Errorf("the endpoint took %d, the tail %d and the list %d; want %d", r.queue(some).Pending, tailed, len(listed.Items), want)
	}
	r.awaitCount(&deliveryFilter{EventTypes: patterns}, 2*want)
	r.awaitEnding(r.begin(routing.Operation{Cancels: true, Message: replayOf(deliveries())}), &record.Counts{Canceled: want})
	r.requireReplay(replayOf(withStatus(canceled, deliveries())), &record.Counts{Selected: want, Created: want})
	byEvent := &hookwheelv1.Replay{Selection: &hookwheelv1.Replay_EventFilter{EventFilter: events}}
	r.requireReplay(sentTo(r.unsubscribed(to, nil), byEvent), &record.Counts{Selected: want, Created: want})
}

func TestAMalformedTypePatternIsRefusedUnlessStored(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, pattern := range []string{"*", "order*", "*.paid", "order.*.added", ".*", " order"} {
		_, eventsErr := r.plane.History.Events(t.Context(), r.scope(), &hookwheelv1.EventFilter{Types: []string{"a", pattern}}, query.Paging{Size: 1})
		replayErr := r.plane.Operations.Check(&routing.Operation{Project: r.project.ID, Message: replayOf(&deliveryFilter{EventTypes: []string{pattern}})})
		for field, err := range map[string]error{"filter.types[1]": eventsErr, "filter.event_types[0]": replayErr} {
			if wrong, ok := errors.AsType[*routing.FieldError](err); !ok || wrong.Field != field {
				t.Errorf("%q gives %v, want an error about %s", pattern, err, field)
			}
		}
	}

	r.endpoint(newReceiver(t, 200), &hookwheelv1.Endpoint{Disabled: new(true)})
	r.publish("x", ofType("a*b"))
	r.awaitEnding(r.replay(replayOf(withStatus(skipped, &deliveryFilter{EventTypes: []string{"a*b"}}))), &record.Counts{Selected: 1, Skipped: 1})
}
