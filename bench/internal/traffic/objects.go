package traffic

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// BulkPartition takes the bulk events.
	BulkPartition = 0
	// limitedPartition sends to every endpoint that has a limit.
	limitedPartition = 3

	// AttemptTimeout is every endpoint's timeout.
	AttemptTimeout = 2 * time.Second
	maxConcurrency = 3
	ratePerSecond  = 20.0
	// A narrow endpoint takes this long, so that attempts would overlap.
	narrowDelay = 25 * time.Millisecond

	maxBatchEvents = 16
	maxBatchWait   = 100 * time.Millisecond
)

// The channels and endpoints are placed so that every partition takes events,
// and most deliveries need a hand-off to another.
func channelPartition(stream history.Stream) uint32 {
	return [history.Streams]uint32{
		history.Bulk: BulkPartition, history.Racing: 2, history.Failing: 3, history.Ordered: 1,
		history.Paused: 2, history.Narrow: limitedPartition, history.Paced: 1,
		history.Batched: 0, history.BatchedOrdered: 2, history.SpreadKeyed: 1, history.SpreadOrdered: 3, history.LateKeyed: 2, history.LateOrdered: 0,
	}[stream]
}

func endpointPartition(endpoint history.Endpoint) uint32 {
	return [history.Endpoints]uint32{
		history.BulkNear: BulkPartition, history.BulkFar: 1, history.RacingEndpoint: 3, history.Primary: 2, history.Backup: 1,
		history.OrderedEndpoint: 2, history.PausedEndpoint: 0, history.NarrowEndpoint: limitedPartition, history.PacedEndpoint: limitedPartition,
		history.BatchedEndpoint: 0, history.BatchedOrderedEndpoint: 1, history.SpreadBatched: 2, history.SpreadNarrow: limitedPartition,
		history.SpreadOrderedEndpoint: 0, history.LateKeyedEndpoint: 2, history.LateOrderedEndpoint: 1,
	}[endpoint]
}

// Configure makes the channels and endpoints. Unless upgraded is set, they have only what a cluster
// at version 1 allows, until Upgrade.
func (t *Traffic) Configure(ctx context.Context, client *gateway.Client, upgraded bool) error {
	if err := client.AllowLoopback(ctx); err != nil {
		return err
	}
	for _, stream := range t.streams() {
		channel := &hookwheelv1.Channel{Name: new(stream.String()), Partition: new(channelPartition(stream))}
		if upgraded && stream.Spreads() && !stream.Late() {
			channel.Spread = new(true)
		}
		path, err := client.CreateChannel(ctx, channel)
		if err != nil {
			return err
		}
		if stream == history.Bulk {
			t.inboundPath = path
		}
	}
	// Backwards, so that the backup exists before the primary names it.
	for _, endpoint := range slices.Backward(t.endpoints()) {
		described := t.describe(endpoint)
		if upgraded && endpoint.Batches() {
			described.Batch = batch()
		}
		if _, err := client.CreateEndpoint(ctx, described); err != nil {
			return err
		}
	}
	return nil
}

func (t *Traffic) streams() (streams []history.Stream) {
	for stream := range history.Streams {
		if t.BulkRate > 0 || stream >= history.Batched {
			streams = append(streams, stream)
		}
	}
	return streams
}

func (t *Traffic) endpoints() (endpoints []history.Endpoint) {
	for endpoint := range history.Endpoints {
		if slices.Contains(t.streams(), endpoint.Stream()) {
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}

func batch() *hookwheelv1.Batch {
	return &hookwheelv1.Batch{MaxEvents: new(int32(maxBatchEvents)), MaxWait: durationpb.New(maxBatchWait)}
}

func (t *Traffic) describe(endpoint history.Endpoint) *hookwheelv1.Endpoint {
	const retryDelay, maxAttempts = 100 * time.Millisecond, 100
	e := trial.NewEndpoint(endpoint.String(), endpoint.Stream().String(), t.receiver.URL(int(endpoint)))
	e.Partition, e.Timeout = new(endpointPartition(endpoint)), durationpb.New(AttemptTimeout)
	e.Retry = &hookwheelv1.RetryPolicy{MaxAttempts: new(int32(maxAttempts)), Schedule: []*durationpb.Duration{durationpb.New(retryDelay)}}
	switch endpoint {
	case history.Primary:
		e.Failover, e.Retry.MaxAttempts = new(history.Backup.String()), new(int32(2))
	case history.Backup:
		e.Channels = nil
	case history.OrderedEndpoint, history.BatchedOrderedEndpoint:
		e.Ordering = hookwheelv1.Ordering_ORDERING_FIFO.Enum()
	case history.SpreadOrderedEndpoint, history.LateOrderedEndpoint:
		e.Ordering = hookwheelv1.Ordering_ORDERING_FIFO_PER_KEY.Enum()
	case history.PausedEndpoint:
		e.Paused = new(true)
	case history.NarrowEndpoint, history.SpreadNarrow:
		e.MaxConcurrency = new(int32(maxConcurrency))
	case history.PacedEndpoint:
		e.RateLimitPerSecond = new(ratePerSecond)
	}
	return e
}

// Upgrade turns on what Configure left out for an old cluster.
func (t *Traffic) Upgrade(ctx context.Context, client *gateway.Client) error {
	for _, endpoint := range t.endpoints() {
		if !endpoint.Batches() {
			continue
		}
		err := Retry(ctx, func(ctx context.Context) error {
			_, err := client.Endpoints.UpdateEndpoint(ctx, &hookwheelv1.UpdateEndpointRequest{Id: endpoint.String(), Endpoint: &hookwheelv1.Endpoint{Batch: batch()}})
			return err
		})
		if err != nil {
			return fmt.Errorf("turn on batches for %s: %w", endpoint, err)
		}
	}
	return spread(ctx, client, history.SpreadKeyed, history.SpreadOrdered)
}

// SpreadLate spreads the channels that were left for the middle of the run.
func (t *Traffic) SpreadLate(ctx context.Context, client *gateway.Client) error {
	return spread(ctx, client, history.LateKeyed, history.LateOrdered)
}

func spread(ctx context.Context, client *gateway.Client, streams ...history.Stream) error {
	for _, stream := range streams {
		err := Retry(ctx, func(ctx context.Context) error {
			_, err := client.Channels.UpdateChannel(ctx, &hookwheelv1.UpdateChannelRequest{Id: stream.String(), Channel: &hookwheelv1.Channel{Spread: new(true)}})
			return err
		})
		if err != nil {
			return fmt.Errorf("spread %s: %w", stream, err)
		}
	}
	return nil
}

// release resumes the paused endpoint and lifts the rate limit, so that their
// backlogs drain.
func (t *Traffic) release(ctx context.Context, client *gateway.Client) error {
	if t.BulkRate == 0 {
		return nil
	}
	_, err := client.Endpoints.ResumeEndpoint(ctx, &hookwheelv1.ResumeEndpointRequest{Id: history.PausedEndpoint.String()})
	if err != nil {
		return err
	}
	_, err = client.Endpoints.UpdateEndpoint(ctx, &hookwheelv1.UpdateEndpointRequest{
		Id: history.PacedEndpoint.String(), Endpoint: &hookwheelv1.Endpoint{}, Clear: []string{"rate_limit_per_second"},
	})
	return err
}
