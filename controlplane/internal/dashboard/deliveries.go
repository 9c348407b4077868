package dashboard

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// maxOpenAttempts is how many responses a page shows unasked. Others are fetched when they are opened.
const maxOpenAttempts = 2

func deliveriesPage(v *visit) error {
	p := v.parameters()
	request := &hookwheelv1.ListDeliveriesRequest{Project: v.project, Filter: p.deliveryFilter(), PageSize: pageSize, PageToken: v.Typed("page")}
	return filteredList(v, p, "deliveries", "Deliveries", v.deliveries.ListDeliveries, request)
}

func deliveryPage(v *visit) error {
	found, err := v.deliveries.GetDelivery(v.ctx, &hookwheelv1.GetDeliveryRequest{Project: v.project, Id: v.id})
	if err != nil {
		return err
	}
	return v.render("delivery", "Delivery", v.timeline(found.Delivery))
}

func lastAttempt(delivery *hookwheelv1.Delivery) *hookwheelv1.Attempt {
	if attempts := delivery.GetAttempts(); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

// timeline is deliveries with their attempts.
type timeline []timelineEntry

type timelineEntry struct {
	*hookwheelv1.Delivery
	// Latest is the last attempt in full, if it is shown unasked.
	Latest *exchange
}

// exchange is what one attempt sent and received.
type exchange struct {
	*hookwheelv1.GetAttemptResponse
	Path string
}

// timeline puts the most urgent deliveries first, and opens the latest attempt of
// a lone delivery, or of the first few that are failing.
func (v *visit) timeline(deliveries ...*hookwheelv1.Delivery) timeline {
	deliveries = slices.SortedStableFunc(slices.Values(deliveries), func(a, b *hookwheelv1.Delivery) int { return urgency(b, deliveries) - urgency(a, deliveries) })
	entries, opened := make(timeline, len(deliveries)), 0
	var loading sync.WaitGroup
	for i, delivery := range deliveries {
		entries[i].Delivery = delivery
		if last := lastAttempt(delivery); last != nil && (last.Error != "" || len(deliveries) == 1) && opened < maxOpenAttempts {
			opened++
			// If it cannot be read the attempt stays closed, and opening it shows why.
			loading.Go(func() { entries[i].Latest, _ = v.exchange(delivery.Id, last.Number) })
		}
	}
	loading.Wait()
	return entries
}

// urgency ranks a delivery: failing, then waiting, then done with or replayed.
func urgency(delivery *hookwheelv1.Delivery, others []*hookwheelv1.Delivery) int {
	switch {
	case delivery.Resolved, slices.ContainsFunc(others, func(other *hookwheelv1.Delivery) bool { return other.ReplayOf == delivery.Id }):
		return 0
	case lastAttempt(delivery).GetError() != "":
		return 2
	case delivery.Status == hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING:
		return 1
	}
	return 0
}

// Moving reports whether a delivery, or what followed one, has yet to end, so that the page should follow it.
func (t timeline) Moving() bool {
	const pending = hookwheelv1.DeliveryStatus_DELIVERY_STATUS_PENDING
	return slices.ContainsFunc(t, func(entry timelineEntry) bool {
		return entry.Status == pending || slices.ContainsFunc(entry.Successors, func(next *hookwheelv1.Successor) bool { return next.Status == pending })
	})
}

// Reaches reports whether the visitor may open a delivery's event, and cancel or replay the delivery. A confined
// key sees its endpoint's tests, but not their channel.
func (v *visit) Reaches(delivery *hookwheelv1.Delivery) bool {
	return v.May.ReadProject || v.Ref(delivery.Channel).Href != ""
}

func (v *visit) exchange(delivery string, number int32) (*exchange, error) {
	found, err := v.deliveries.GetAttempt(v.ctx, &hookwheelv1.GetAttemptRequest{Project: v.project, Delivery: delivery, Number: number})
	if err != nil {
		return nil, err
	}
	return &exchange{found, fmt.Sprintf("%s/deliveries/%s/attempts/%d", v.Base, delivery, number)}, nil
}

// namedExchange is the one in the path.
func (v *visit) namedExchange() (*exchange, error) {
	number, err := strconv.ParseInt(v.r.PathValue("number"), 10, 32)
	if err != nil {
		return nil, notFound(v)
	}
	return v.exchange(v.id, int32(number))
}

func attemptFragment(v *visit) error {
	found, err := v.namedExchange()
	if err != nil {
		return err
	}
	return v.renderPart("delivery", "exchange", view{visit: v, Data: found})
}

func downloadResponse(v *visit) error {
	found, err := v.namedExchange()
	if err != nil {
		return err
	}
	if found.DetailsExpired {
		return errExpired("this attempt's response")
	}
	return v.download(fmt.Sprintf("%s-%d%s", v.id, found.Attempt.Number, bodySuffix), found.Details.GetResponseBody())
}

func retryDelivery(v *visit) error {
	if _, err := v.deliveries.RetryDelivery(v.ctx, &hookwheelv1.RetryDeliveryRequest{Project: v.project, Id: v.id}); err != nil {
		return err
	}
	return v.done("/deliveries/"+v.id, "retried")
}

func cancelDelivery(v *visit) error {
	outcome, err := v.deliveries.CancelDeliveries(v.ctx, &hookwheelv1.CancelDeliveriesRequest{
		Project: v.project, Filter: &hookwheelv1.DeliveryFilter{Ids: []string{v.id}}, Reason: v.Typed("reason"),
	})
	if err != nil {
		return err
	}
	return v.done("/deliveries/"+v.id, cancelOutcome(outcome))
}
