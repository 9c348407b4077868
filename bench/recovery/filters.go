package recovery

import (
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// search is one indexed filter, and how many items its first page must have.
type search struct {
	name      string
	items     int
	firstPage func(context.Context) (items int, err error)
}

func (r *searchRun) ofDeliveries(name string, items int, filter *hookwheelv1.DeliveryFilter) search {
	return search{"deliveries: " + name, items, func(ctx context.Context) (int, error) {
		page, err := r.client.Deliveries.ListDeliveries(ctx, &hookwheelv1.ListDeliveriesRequest{Filter: filter})
		return len(page.GetDeliveries()), err
	}}
}

func (r *searchRun) ofEvents(name string, items int, filter *hookwheelv1.EventFilter) search {
	return search{"events: " + name, items, func(ctx context.Context) (int, error) {
		page, err := r.client.Events.ListEvents(ctx, &hookwheelv1.ListEventsRequest{Filter: filter})
		return len(page.GetEvents()), err
	}}
}

// searches names things in the small history, which are old once it is large.
func (r *searchRun) searches(ctx context.Context) ([]search, error) {
	const dead = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_DEAD
	failing := []string{endpointOf(1, gone)}
	newest, err := r.client.Deliveries.ListDeliveries(ctx, &hookwheelv1.ListDeliveriesRequest{Filter: withStatus(dead, failing...), PageSize: 1})
	if len(newest.GetDeliveries()) == 0 {
		return nil, errors.Join(errors.New("no delivery is dead"), err)
	}
	old := newest.GetDeliveries()[0]
	replay, err := r.addJobsAndReplay(ctx)
	since, until := new(timestamppb.Timestamp), timestamppb.Now()
	return []search{
		r.ofDeliveries("all", fullPage, nil),
		r.ofDeliveries("id", 1, &hookwheelv1.DeliveryFilter{Ids: []string{old.GetId()}}),
		r.ofDeliveries("event", fanOut, &hookwheelv1.DeliveryFilter{Events: []string{old.GetEvent()}}),
		r.ofDeliveries("endpoint", fullPage, &hookwheelv1.DeliveryFilter{Endpoints: failing}),
		r.ofDeliveries("endpoint, dead", fullPage, withStatus(dead, failing...)),
		r.ofDeliveries("endpoint, unresolved", fullPage, &hookwheelv1.DeliveryFilter{Endpoints: failing, Unresolved: true}),
		r.ofDeliveries("pending", fullPage, withStatus(hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING)),
		r.ofDeliveries("succeeded", fullPage, withStatus(hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED)),
		r.ofDeliveries("dead", fullPage, withStatus(dead)),
		r.ofDeliveries("skipped", fullPage, withStatus(hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED)),
		r.ofDeliveries("canceled, of which none", 0, withStatus(hookwheelv1.DeliveryStatus_DELIVERY_STATUS_CANCELED)),
		r.ofDeliveries("unresolved", fullPage, &hookwheelv1.DeliveryFilter{Unresolved: true}),
		r.ofDeliveries("replay", fullPage, &hookwheelv1.DeliveryFilter{Replays: []string{replay}}),
		r.ofDeliveries("jobs only", fullPage, &hookwheelv1.DeliveryFilter{JobsOnly: true}),
		r.ofDeliveries("since, until", fullPage, &hookwheelv1.DeliveryFilter{Since: since, Until: until}),
		r.ofEvents("all", fullPage, nil),
		r.ofEvents("id", 1, &hookwheelv1.EventFilter{Ids: []string{old.GetEvent()}}),
		r.ofEvents("channel", fullPage, &hookwheelv1.EventFilter{Channels: []string{trial.ChannelName(1)}}),
		r.ofEvents("idempotency key", 1, &hookwheelv1.EventFilter{IdempotencyKeys: []string{"1"}}),
		r.ofEvents("since, until", fullPage, &hookwheelv1.EventFilter{Since: since, Until: until}),
	}, err
}
