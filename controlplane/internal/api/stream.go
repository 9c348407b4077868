package api

import (
	"context"

	"connectrpc.com/connect/v2"
)

// unbufferStreams is the interceptor that asks proxies to pass on each message of
// a stream at once. By default nginx holds an answer back until its buffer is full.
func unbufferStreams(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if info, ok := connect.CallInfoForServerContext(ctx); ok && spec.StreamType != connect.StreamTypeUnary {
			info.ResponseHeader().Set("X-Accel-Buffering", "no")
		}
		return next(ctx, spec, stream)
	}
}
