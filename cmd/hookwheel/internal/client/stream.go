package client

import (
	"context"

	"connectrpc.com/connect/v2"
)

// Stream is Control for a call that has no end, and so no timeout.
func (c *Client) Stream(ctx context.Context, call func(context.Context, *connect.Client) error) error {
	untimed := *c
	untimed.timeout = 0
	return untimed.Control(ctx, call)
}
