package chaos

import (
	"context"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	bulkPartition    = 0
	limitedPartition = 3

	attemptTimeout = 2 * time.Second
	maxConcurrency = 3
	ratePerSecond  = 20.0
	// The narrow endpoint takes this long, so that attempts would overlap.
	narrowDelay = 25 * time.Millisecond
)

// The channels and endpoints are placed so that every partition takes events,
// and most deliveries need a hand-off to another.
func channelPartition(stream history.Stream) uint32 {
	return [history.Streams]uint32{
		history.Bulk: bulkPartition, history.Racing: 2, history.Failing: 3, history.Ordered: 1,
		history.Paused: 2, history.Narrow: limitedPartition, history.Paced: 1,
	}[stream]
}

func endpointPartition(endpoint history.Endpoint) uint32 {
	return [history.Endpoints]uint32{
		history.BulkNear: bulkPartition, history.BulkFar: 1, history.RacingEndpoint: 3, history.Primary: 2, history.Backup: 1,
		history.OrderedEndpoint: 2, history.PausedEndpoint: 0, history.NarrowEndpoint: limitedPartition, history.PacedEndpoint: limitedPartition,
	}[endpoint]
}

func (t *traffic) configure(ctx context.Context, client *gateway.Client) error {
	if err := client.AllowLoopback(ctx); err != nil {
		return err
	}
	for stream := range history.Streams {
		path, err := client.CreateChannel(ctx, &hookwheelv1.Channel{Name: new(stream.String()), Partition: new(channelPartition(stream))})
		if err != nil {
			return err
		}
		if stream == history.Bulk {
			t.inboundPath = path
		}
	}
	// Backwards, so that the backup exists before the primary names it.
	for i := range history.Endpoints {
		if _, err := client.CreateEndpoint(ctx, t.describe(history.Endpoints-1-i)); err != nil {
			return err
		}
	}
	return nil
}

func (t *traffic) describe(endpoint history.Endpoint) *hookwheelv1.Endpoint {
	const retryDelay, maxAttempts = 100 * time.Millisecond, 100
	e := trial.NewEndpoint(endpoint.String(), endpoint.Stream().String(), t.receiver.URL(int(endpoint)))
	e.Partition, e.Timeout = new(endpointPartition(endpoint)), durationpb.New(attemptTimeout)
	e.Retry = &hookwheelv1.RetryPolicy{MaxAttempts: new(int32(maxAttempts)), Schedule: []*durationpb.Duration{durationpb.New(retryDelay)}}
	switch endpoint {
	case history.Primary:
		e.Failover, e.Retry.MaxAttempts = new(history.Backup.String()), new(int32(2))
	case history.Backup:
		e.Channels = nil
	case history.OrderedEndpoint:
		e.Ordering = hookwheelv1.Ordering_ORDERING_FIFO.Enum()
	case history.PausedEndpoint:
		e.Paused = new(true)
	case history.NarrowEndpoint:
		e.MaxConcurrency = new(int32(maxConcurrency))
	case history.PacedEndpoint:
		e.RateLimitPerSecond = new(ratePerSecond)
	}
	return e
}

// release resumes the paused endpoint and lifts the rate limit, so that their
// backlogs drain.
func release(ctx context.Context, client *gateway.Client) error {
	_, err := client.Endpoints.ResumeEndpoint(ctx, &hookwheelv1.ResumeEndpointRequest{Id: history.PausedEndpoint.String()})
	if err != nil {
		return err
	}
	_, err = client.Endpoints.UpdateEndpoint(ctx, &hookwheelv1.UpdateEndpointRequest{
		Id: history.PacedEndpoint.String(), Endpoint: &hookwheelv1.Endpoint{}, Clear: []string{"rate_limit_per_second"},
	})
	return err
}

func (t *traffic) receive(number int, ctx *fasthttp.RequestCtx) {
	headers := &ctx.Request.Header
	arrival := history.Arrival{
		Span: history.Span{Start: t.recorder.Now()}, Event: -1, Taken: true,
		EventID: history.NewID(headers.Peek("Retryx-Event-Id")), DeliveryID: history.NewID(headers.Peek("Retryx-Delivery-Id")),
	}
	if event, found := t.bodies.Number(ctx.PostBody()); found && number >= 0 && number < int(history.Endpoints) {
		arrival.Event, arrival.Endpoint, arrival.Intact = event, history.Endpoint(number), t.bodies.Intact(ctx.PostBody(), event)
	}
	switch arrival.Endpoint {
	case history.Primary:
		arrival.Taken = false
	case history.OrderedEndpoint:
		// Some first attempts fail, so that later events have something to overtake.
		arrival.Taken = arrival.Event%5 != 0 || string(headers.Peek("Retryx-Attempt")) != "1"
	case history.NarrowEndpoint:
		time.Sleep(narrowDelay)
	case history.BulkFar:
		if t.swallows(arrival.Event) {
			return
		}
	}
	if !arrival.Taken {
		ctx.SetStatusCode(http.StatusInternalServerError)
	}
	arrival.End = t.recorder.Now()
	t.recorder.Arrived(arrival)
}

// swallows plants a loss, if asked to: the first event to come by is answered
// but never recorded, just as if Hookwheel had marked it done without sending it.
func (t *traffic) swallows(event int) bool {
	if !t.plantLoss {
		return false
	}
	t.planted.CompareAndSwap(nil, &event)
	return *t.planted.Load() == event
}
