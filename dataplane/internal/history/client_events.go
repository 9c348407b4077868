package history

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// statusCandidates is how many events a page looks at to find some with a status.
const statusCandidates = 1000

// Events lists events.
func (c *Client) Events(ctx context.Context, scope Scope, filter *hookwheelv1.EventFilter, paging Paging) (page Page[*hookwheelv1.Event], err error) {
	selection, err := CompileEvents(scope, filter)
	if err != nil {
		return page, err
	}
	selection.Range = paging.narrow(selection.Range)
	wanted, candidates := choiceOf(filter.GetStatuses()), paging.Size
	if len(wanted) > 0 {
		candidates = max(candidates, statusCandidates)
	}
	events, err := c.events(ctx, selection, candidates)
	if err != nil {
		return page, err
	}
	events.cut(c.affordable(events.Items))
	statuses, err := c.statuses(ctx, scope, events.Items)
	if err != nil {
		return page, err
	}

	page.Next = events.Next
	show := c.presenter(scope.Project)
	for i, item := range events.Items {
		if len(page.Items) == paging.Size {
			page.Next = ids.FromBytes(events.Items[i-1].Id)
			break
		}
		if wanted.allows(statuses[i]) {
			page.Items = append(page.Items, scope.confine(show.event(item, statuses[i]), item))
		}
	}
	return page, nil
}

// confine makes a shown event count only the recipients that exist for the caller.
func (s Scope) confine(shown *hookwheelv1.Event, event *record.Item) *hookwheelv1.Event {
	if len(s.Owned) > 0 {
		shown.Recipients = int32(s.recipients(event))
	}
	return shown
}

func (c *Client) events(ctx context.Context, selection *record.EventSelection, size int) (found, error) {
	query := &record.EventQuery{Selection: selection, Scan: c.scan(1), Limit: uint32(size)}
	return c.page(ctx, c.eventPartitions(selection), &record.Query{Kind: &record.Query_Events{Events: query}}, size)
}

// affordable returns how many of the events a page can find the status of,
// which takes a look-up per recipient.
func (c *Client) affordable(events []*record.Item) int {
	left := 2 * c.budget()
	for i, item := range events {
		if left <= 0 {
			return i
		}
		left -= recipients(item)
	}
	return len(events)
}

func recipients(event *record.Item) (count int) {
	for range event.Event.FirstDeliveries(ids.FromBytes(event.Id)) {
		count++
	}
	return count
}

func (c *Client) event(ctx context.Context, scope Scope, id ids.ID) (*record.Item, error) {
	events, err := c.events(ctx, &record.EventSelection{Project: scope.Project[:], Channels: encodeIDs(scope.Channels), Ids: [][]byte{id[:]}}, 1)
	if err != nil {
		return nil, err
	}
	if len(events.Items) == 0 {
		return nil, ErrNotFound
	}
	return events.Items[0], nil
}

// Event returns one event.
func (c *Client) Event(ctx context.Context, scope Scope, id ids.ID) (*hookwheelv1.Event, error) {
	shown, _, err := c.EventAndRecord(ctx, scope, id)
	return shown, err
}

// EventAndRecord is Event, and also returns the event as it is stored.
func (c *Client) EventAndRecord(ctx context.Context, scope Scope, id ids.ID) (*hookwheelv1.Event, *record.Event, error) {
	item, err := c.event(ctx, scope, id)
	if err != nil {
		return nil, nil, err
	}
	statuses, err := c.statuses(ctx, scope, []*record.Item{item})
	if err != nil {
		return nil, nil, err
	}
	return scope.confine(c.presenter(scope.Project).event(item, statuses[0]), item), item.Event, nil
}

// Payload returns an event's request, or that it has expired.
func (c *Client) Payload(ctx context.Context, scope Scope, id ids.ID) (*hookwheelv1.GetEventPayloadResponse, error) {
	_, payload, err := c.Stored(ctx, scope, id)
	switch {
	case err != nil:
		return nil, err
	case payload == nil:
		return &hookwheelv1.GetEventPayloadResponse{Expired: true}, nil
	}
	return &hookwheelv1.GetEventPayloadResponse{Payload: c.ShowPayload(scope.Project, payload)}, nil
}

// Stored returns an event as it is stored, with nothing masked. The payload is
// nil if it has expired.
func (c *Client) Stored(ctx context.Context, scope Scope, id ids.ID) (*record.Event, *record.Payload, error) {
	item, err := c.event(ctx, scope, id)
	if err != nil {
		return nil, nil, err
	}
	item.Event.Recipients = nil // They can be many, and are not needed.
	payload := new(record.Payload)
	expired, err := c.expiring(ctx, id.Partition(), &record.Query{Kind: &record.Query_Payload{Payload: item}}, payload)
	if expired {
		payload = nil
	}
	return item.Event, payload, err
}

// ShowPayload returns a request with its credentials masked.
func (c *Client) ShowPayload(project ids.ID, payload *record.Payload) *hookwheelv1.Payload {
	return c.presenter(project).payload(payload)
}
