package traffic

import (
	"context"
	"fmt"
	"math"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const pageSize = 1000

// Drain lets the backlogs of a stopped load go, and returns the cluster's records once they have
// arrived, or have stood still for as long as patience.
func (t *Traffic) Drain(ctx context.Context, client *gateway.Client, patience time.Duration) (records history.Records, err error) {
	now := t.Recorder.Now()
	t.Recorder.Update(func(h *history.History) { h.Released = now })
	if err := Retry(ctx, func(ctx context.Context) error { return t.release(ctx, client) }); err != nil {
		return records, fmt.Errorf("release the paused and limited endpoints: %w", err)
	}
	if records, err = t.awaitQuiet(ctx, client, patience); err != nil {
		return records, fmt.Errorf("read the cluster's records: %w", err)
	}
	return records, nil
}

// Check tests what was recorded against every invariant.
func (t *Traffic) Check(records history.Records, minEvents, nodes int) history.Verdict {
	return history.Check(t.Recorder.History(), records, history.Rules{
		Streams: t.streams(), MinEvents: minEvents, Replicas: min(nodes, gateway.Replicas),
		MaxConcurrency: maxConcurrency, RatePerSecond: ratePerSecond, Timeout: AttemptTimeout,
	})
}

// Retry repeats API calls for as long as they fail for want of a leader.
func Retry(ctx context.Context, calls func(context.Context) error) error {
	const limit, interval = 30 * time.Minute, 100 * time.Millisecond
	return gateway.Retry(ctx, limit, interval, func(err error) bool { return connect.CodeOf(err) == connect.CodeUnavailable }, calls)
}

// awaitQuiet waits until nothing is owed and nothing is pending, or until what is
// owed has stopped shrinking for as long as patience. It then returns the records.
func (t *Traffic) awaitQuiet(ctx context.Context, client *gateway.Client, patience time.Duration) (records history.Records, err error) {
	const interval = 500 * time.Millisecond
	least, progressed := math.MaxInt, time.Now()
	for {
		missing := history.Missing(t.Recorder.History())
		if len(missing) < least {
			least, progressed = len(missing), time.Now()
		}
		expired := time.Since(progressed) > patience
		if len(missing) == 0 || expired {
			err := Retry(ctx, func(ctx context.Context) (err error) {
				records, err = t.readRecords(ctx, client, missing)
				return err
			})
			if err != nil || expired || quiet(records) {
				return records, err
			}
		}
		if err := gateway.Sleep(ctx, interval); err != nil {
			return records, err
		}
	}
}

// quiet reports whether all work is done. An event that was never acknowledged
// may be the last, and its failover may still be between two partitions.
func quiet(records history.Records) bool {
	return len(records.Pending) == 0 && len(records.Backups) == len(records.Primaries)
}

func (t *Traffic) readRecords(ctx context.Context, client *gateway.Client, missing []history.ID) (records history.Records, err error) {
	if records.Pending, err = readPending(ctx, client, missing); err != nil {
		return records, err
	}
	var racing []string
	for _, stream := range t.streams() {
		if stream.Races() {
			racing = append(racing, stream.String())
		}
	}
	err = eachEvent(ctx, client, &hookwheelv1.EventFilter{Channels: racing}, func(event *hookwheelv1.Event) {
		records.RacingKeys = append(records.RacingKeys, event.GetIdempotencyKey())
	})
	if err != nil || t.BulkRate == 0 {
		return records, err
	}
	if records.Primaries, err = readDeliveries(ctx, client, &hookwheelv1.DeliveryFilter{Endpoints: []string{history.Primary.String()}}); err != nil {
		return records, err
	}
	records.Backups, err = readDeliveries(ctx, client, &hookwheelv1.DeliveryFilter{Endpoints: []string{history.Backup.String()}})
	return records, err
}

// readPending also asks after each missing event, since one that is on its way to
// another partition has no delivery there yet.
func readPending(ctx context.Context, client *gateway.Client, missing []history.ID) (map[history.ID]bool, error) {
	const mostAskedAfter = 2000
	deliveries, err := readDeliveries(ctx, client, &hookwheelv1.DeliveryFilter{
		Statuses: []hookwheelv1.DeliveryStatus{hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING},
	})
	if err != nil {
		return nil, err
	}
	pending := map[history.ID]bool{}
	for _, delivery := range deliveries {
		pending[delivery.Event] = true
	}
	for _, id := range missing[:min(len(missing), mostAskedAfter)] {
		response, err := client.Events.GetEvent(ctx, &hookwheelv1.GetEventRequest{Id: id.String()})
		if err != nil && connect.CodeOf(err) != connect.CodeNotFound {
			return nil, err
		}
		if response.GetEvent().GetStatus() == hookwheelv1.EventStatus_EVENT_STATUS_PENDING {
			pending[id] = true
		}
	}
	return pending, nil
}

func eachEvent(ctx context.Context, client *gateway.Client, filter *hookwheelv1.EventFilter, visit func(*hookwheelv1.Event)) error {
	request := &hookwheelv1.ListEventsRequest{Filter: filter, PageSize: pageSize}
	for {
		page, err := client.Events.ListEvents(ctx, request)
		for _, event := range page.GetEvents() {
			visit(event)
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return err
		}
	}
}

func readDeliveries(ctx context.Context, client *gateway.Client, filter *hookwheelv1.DeliveryFilter) (deliveries []history.Delivery, err error) {
	err = client.EachDelivery(ctx, filter, func(d *hookwheelv1.Delivery) error {
		deliveries = append(deliveries, history.Delivery{
			ID: history.NewID(d.GetId()), Event: history.NewID(d.GetEvent()), FailoverOf: history.NewID(d.GetFailoverOf()),
			Dead: d.GetStatus() == hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD,
		})
		return nil
	})
	return deliveries, err
}
