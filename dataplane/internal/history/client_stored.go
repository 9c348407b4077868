package history

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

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
