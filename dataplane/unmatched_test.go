package dataplane

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// requireUnmatched checks each endpoint's reason, field and whether it has changed, in order.
func (r *rig) requireUnmatched(scope query.Scope, event ids.ID, want ...string) {
	r.t.Helper()
	response, err := r.plane.Explainer.EventWithUnmatched(r.t.Context(), scope, event)
	must(r.t, err)
	var got []string
	for _, u := range response.Unmatched {
		words := fmt.Sprintln(strings.TrimPrefix(u.Reason.String(), "UNMATCHED_REASON_"), u.Field, u.ChangedSince)
		if got = append(got, strings.Join(strings.Fields(words), " ")); strings.Contains(u.String(), "hush") {
			r.t.Errorf("%v quotes a value", u)
		}
	}
	if !slices.Equal(got, want) || response.UnmatchedOmitted != 0 {
		r.t.Errorf("got %q and %d more, want %q", got, response.UnmatchedOmitted, want)
	}
}

func TestAnEventSaysWhyEndpointsDidNotMatch(t *testing.T) {
	t.Parallel()
	r, to := newRig(t), newReceiver(t, 200)
	r.editProject(func(p *hookwheelv1.Project) { p.PayloadRetention = durationpb.New(time.Hour) })
	r.endpoint(to, nil)
	r.endpoint(to, &hookwheelv1.Endpoint{EventTypes: []string{"invoice.*"}})
	edited := r.endpoint(to, &hookwheelv1.Endpoint{Filter: new(`body.token != "hush"`)})
	lacking := r.endpoint(to, &hookwheelv1.Endpoint{Filter: new(`body.customer.plan == "hush"`)})
	joined := r.unsubscribed(to, nil)
	event := r.publish(`{"token": "hush", "customer": {}}`, ofType("order.paid"))
	r.requireUnmatched(r.scope(), event, "EVENT_TYPE false", "FILTER_FALSE false", "FIELD_ABSENT body.customer.plan false")
	r.requireUnmatched(query.Scope{Project: r.project.ID, Owned: []ids.ID{lacking}}, event, "FIELD_ABSENT body.customer.plan false")

	r.clock.Advance(time.Second)
	now := timestamppb.New(r.clock.Now())
	r.edit(edited, func(e *hookwheelv1.Endpoint) { e.Filter, e.UpdateTime = new(`body.token == "hush"`), now })
	r.edit(lacking, func(e *hookwheelv1.Endpoint) { e.UpdateTime = now })
	r.edit(joined, func(e *hookwheelv1.Endpoint) { e.Channels, e.UpdateTime = []string{ids.Channel.Format(r.channel)}, now })
	r.endpoint(to, &hookwheelv1.Endpoint{UpdateTime: now})
	r.requireUnmatched(r.scope(), event,
		"EVENT_TYPE false", "CHANGED_LATER true", "FIELD_ABSENT body.customer.plan true", "CHANGED_LATER true", "CREATED_LATER false")

	r.clock.Advance(time.Hour)
	r.requireUnmatched(r.scope(), event, "EVENT_TYPE false", "PAYLOAD_EXPIRED true", "PAYLOAD_EXPIRED true", "CHANGED_LATER true", "CREATED_LATER false")

	r.listen(200, &hookwheelv1.Endpoint{})
	test, _, err := r.plane.TestEndpoint(t.Context(), r.table.Endpoint(joined))
	must(t, err)
	r.requireUnmatched(r.scope(), test)
}

func TestUnmatchedEndpointsAreBoundedInCount(t *testing.T) {
	t.Parallel()
	const mostUnmatched = 100
	r, to := newRig(t), newReceiver(t, 200)
	for range mostUnmatched + 7 {
		r.endpoint(to, &hookwheelv1.Endpoint{EventTypes: []string{"other"}})
	}
	response, err := r.plane.Explainer.EventWithUnmatched(t.Context(), r.scope(), r.publish("x"))
	if must(t, err); len(response.Unmatched) != mostUnmatched || response.UnmatchedOmitted != 7 {
		t.Errorf("got %d and %d more", len(response.Unmatched), response.UnmatchedOmitted)
	}
}
