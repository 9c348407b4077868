package history

import (
	"context"
	"errors"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Tail follows the events that a filter selects. All that it keeps is a log
// index per partition. It is not safe for concurrent use.
type Tail struct {
	client    *Client
	scope     Scope
	selection *record.EventSelection
	after     map[uint16]uint64
}

// Tail returns a tail that begins now.
func (c *Client) Tail(ctx context.Context, scope Scope, filter *hookwheelv1.EventFilter) (*Tail, error) {
	if len(filter.GetIds())+len(filter.GetStatuses()) > 0 || filter.GetSince() != nil || filter.GetUntil() != nil {
		return nil, &routing.FieldError{Field: "filter", Problem: "a tail shows events as they are accepted, so it takes only channels, types and idempotency_keys"}
	}
	selection, err := CompileEvents(scope, filter)
	if err != nil {
		return nil, err
	}
	numbers := c.eventPartitions(selection)
	tails, err := askAll[record.Tail](ctx, c, numbers, func(uint16) *record.Query {
		return &record.Query{Kind: &record.Query_Tail{Tail: &record.TailQuery{Selection: selection}}}
	})
	if err != nil {
		return nil, err
	}
	t := &Tail{client: c, scope: scope, selection: selection, after: map[uint16]uint64{}}
	for i, number := range numbers {
		t.after[number] = tails[i].Index
	}
	return t, nil
}

// SetOwned replaces the Owned of the tail's scope, since a tail outlasts changes to endpoints.
func (t *Tail) SetOwned(endpoints []ids.ID) { t.scope.Owned = endpoints }

// Poll sends what has been accepted since the last call, up to a page from each
// partition, and reports whether there is more. A partition that gives no
// answer keeps its place, and is named in an ErrUnavailable after the others.
func (t *Tail) Poll(ctx context.Context, send func(*hookwheelv1.TailEventsResponse) error) (more bool, silent error) {
	// A partition that was added since the tail began is read from its start.
	for _, number := range t.client.eventPartitions(t.selection) {
		query := &record.Query{Kind: &record.Query_Tail{Tail: &record.TailQuery{Selection: t.selection, After: new(t.after[number])}}}
		tail, err := askOne[record.Tail](ctx, t.client, number, query)
		if errors.Is(err, ErrUnavailable) {
			silent = err
			continue
		}
		if err == nil {
			err = t.show(tail, send)
		}
		if err != nil {
			return false, err
		}
		t.after[number], more = tail.Index, more || tail.More
	}
	return more, silent
}

func (t *Tail) show(tail *record.Tail, send func(*hookwheelv1.TailEventsResponse) error) error {
	if tail.Gap {
		if err := send(&hookwheelv1.TailEventsResponse{Gap: true}); err != nil {
			return err
		}
	}
	show := t.client.presenter(ids.FromBytes(t.selection.Project))
	for _, item := range tail.Items {
		status := hookwheelv1.EventStatus_EVENT_STATUS_PENDING
		if t.scope.recipients(item) == 0 {
			status = hookwheelv1.EventStatus_EVENT_STATUS_UNROUTED
		}
		if err := send(&hookwheelv1.TailEventsResponse{Event: t.scope.confine(show.event(item, status), item)}); err != nil {
			return err
		}
	}
	return nil
}
