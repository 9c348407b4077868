package chaos

import (
	"context"
	"fmt"
	"math"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/history"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const pageSize = 1000

// judge releases the paused backlogs, drains the cluster and fills in the report.
func (r *run) judge(ctx context.Context) error {
	ctx, cancel := gateway.Watch(ctx, r.cluster.Nodes)
	defer cancel()
	if err := retry(ctx, r.observe); err != nil {
		return err
	}
	r.session.Logf("draining")
	now := r.recorder.Now()
	r.recorder.Update(func(h *history.History) { h.Released = now })
	if err := retry(ctx, func(ctx context.Context) error { return release(ctx, r.client()) }); err != nil {
		return fmt.Errorf("release the paused and limited endpoints: %w", err)
	}
	records, err := r.drain(ctx)
	if err != nil {
		return fmt.Errorf("read the cluster's records: %w", err)
	}
	r.session.Logf("comparing replicas")
	err = retry(ctx, func(ctx context.Context) error {
		_, err := r.client().WaitSettled(ctx, r.Nodes)
		return err
	})
	if err != nil {
		return err
	}
	hashing, cancelHashing := context.WithTimeout(ctx, faultTimeout)
	defer cancelHashing()
	if records.Groups, err = trial.HashReplicas(hashing, r.client(), r.Nodes); err != nil {
		return fmt.Errorf("hash the replicas: %w", err)
	}
	h := r.recorder.History()
	r.report.Verdict = history.Check(h, records, history.Rules{
		MinEvents: r.Events, Replicas: min(r.Nodes, gateway.Replicas), MaxConcurrency: maxConcurrency, RatePerSecond: ratePerSecond, Timeout: attemptTimeout,
	})
	r.report.Invariants = append(r.report.Invariants, r.clearStops, r.unharmed, r.shutOut, r.elects)
	if r.MixedVersions {
		r.report.Invariants = append(r.report.Invariants, r.versionWaits, r.oldRefused)
	}
	r.report.addRecoveries(history.Recoveries(h), r.MaxRecovery)
	r.report.Seconds = r.recorder.Now().Seconds()
	return nil
}

// retry repeats API calls for as long as they fail for want of a leader.
func retry(ctx context.Context, calls func(context.Context) error) error {
	return gateway.Retry(ctx, faultTimeout, pollInterval, func(err error) bool { return connect.CodeOf(err) == connect.CodeUnavailable }, calls)
}

// drain waits until nothing is owed and nothing is pending, or until what is
// owed has stopped shrinking for the drain time. It then returns the records.
func (r *run) drain(ctx context.Context) (records history.Records, err error) {
	const interval = 500 * time.Millisecond
	least, progressed := math.MaxInt, time.Now()
	for {
		missing := history.Missing(r.recorder.History())
		if len(missing) < least {
			least, progressed = len(missing), time.Now()
		}
		expired := time.Since(progressed) > r.Drain
		if len(missing) == 0 || expired {
			err := retry(ctx, func(ctx context.Context) (err error) {
				records, err = readRecords(ctx, r.client(), missing)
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

func readRecords(ctx context.Context, client *gateway.Client, missing []history.ID) (records history.Records, err error) {
	if records.Pending, err = readPending(ctx, client, missing); err != nil {
		return records, err
	}
	err = eachEvent(ctx, client, &hookwheelv1.EventFilter{Channels: []string{history.Racing.String()}}, func(event *hookwheelv1.Event) {
		records.RacingKeys = append(records.RacingKeys, event.GetIdempotencyKey())
	})
	if err != nil {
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
