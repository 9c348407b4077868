package history

import (
	"context"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// ChannelOf returns the channel that accepted an event. Unlike Event, it asks
// only the event's own partition.
func (c *Client) ChannelOf(ctx context.Context, scope Scope, event ids.ID) (ids.ID, error) {
	item, err := c.event(ctx, scope, event)
	if err != nil {
		return ids.ID{}, err
	}
	return ids.FromBytes(item.Event.Channel), nil
}
