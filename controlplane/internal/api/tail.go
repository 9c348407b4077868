package api

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/query"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/proto/hookwheel/v1/hookwheelv1connect"
)

const (
	tailInterval = 100 * time.Millisecond
	// tailKeepAlive keeps proxies from closing a quiet stream.
	tailKeepAlive = 15 * time.Second
	// tailSilenceLimit is how long a partition may be silent before the stream says so, and ends.
	tailSilenceLimit = 30 * time.Second
)

func (s eventService) TailEvents(ctx context.Context, request *hookwheelv1.TailEventsRequest, stream hookwheelv1connect.EventServiceTailEventsServerStream) error {
	configured := s.config.Table.Index()
	scope, err := s.historyScope(ctx, request.Project, request.Filter.GetChannels(), nil)
	if err != nil {
		return err
	}
	tail, err := s.config.Plane.History.Tail(ctx, scope, request.Filter)
	if err != nil {
		return err
	}
	var lastSent time.Time
	send := func(message *hookwheelv1.TailEventsResponse) error {
		lastSent = time.Now()
		return stream.Send(message)
	}
	for lastHeard := time.Now(); ctx.Err() == nil; {
		if s.stopping.Load() {
			return connect.NewError(connect.CodeUnavailable, "this node is shutting down")
		}
		if time.Since(lastSent) >= tailKeepAlive {
			if err := send(new(hookwheelv1.TailEventsResponse)); err != nil {
				return readerGone(err)
			}
		}
		if index := s.config.Table.Index(); index != configured {
			if scope.Owned, err = s.ownedEndpoints(ctx); err != nil {
				return err
			}
			configured = index
			tail.SetOwned(scope.Owned)
		}
		more, err := tail.Poll(ctx, send)
		switch {
		case err == nil:
			lastHeard = time.Now()
		case !errors.Is(err, query.ErrUnavailable):
			return readerGone(err)
		case time.Since(lastHeard) > tailSilenceLimit:
			return err
		}
		if !more {
			clock.Sleep(ctx, tailInterval)
		}
	}
	return ctx.Err()
}

// readerGone reports a reader that has hung up as a cancellation, which is not logged.
func readerGone(err error) error { return connect.NewError(connect.CodeCanceled, err.Error()) }
