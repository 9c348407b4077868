package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// ErrNoAttempt means that a delivery exists, but the attempt asked for does not.
var ErrNoAttempt = errors.New("no such attempt")

// Deliveries lists deliveries.
func (c *Client) Deliveries(ctx context.Context, scope Scope, filter *hookwheelv1.DeliveryFilter, paging Paging) (page Page[*hookwheelv1.Delivery], err error) {
	selection, err := CompileDeliveries(scope, filter)
	if err != nil {
		return page, err
	}
	selection.Range = paging.narrow(selection.Range)
	deliveries, err := c.deliveriesOrExpected(ctx, selection, paging.Size)
	show := c.presenter(scope.Project)
	for _, item := range deliveries.Items {
		page.Items = append(page.Items, show.delivery(item))
	}
	page.Next = deliveries.Next
	return page, err
}

// deliveries lists what the query selects, on a page's budget.
func (c *Client) deliveries(ctx context.Context, query *record.DeliveryQuery, size int) (found, error) {
	query.Scan, query.Limit = c.scan(1), uint32(size)
	return c.page(ctx, c.deliveryPartitions(query.Selection), &record.Query{Kind: &record.Query_Deliveries{Deliveries: query}}, size)
}

func (c *Client) deliveriesOrExpected(ctx context.Context, selection *record.DeliverySelection, size int) (found, error) {
	query := &record.DeliveryQuery{Selection: selection}
	floor, err := c.addSources(ctx, query)
	if err != nil {
		return found{}, err
	}
	deliveries, err := c.deliveries(ctx, query, size)
	if deliveries.Next.IsZero() {
		deliveries.Next = floor
	}
	return deliveries, err
}

// addSources gives a query that names events or deliveries the events concerned,
// so that deliveries still on their way to their partition are seen too. If
// these are too many, it raises the query's range to the floor that it returns.
func (c *Client) addSources(ctx context.Context, query *record.DeliveryQuery) (floor ids.ID, err error) {
	s := query.Selection
	if s.JobsOnly || len(s.Events) == 0 && len(s.Ids) == 0 {
		return ids.ID{}, nil
	}
	wanted := spanOf(s.Range)
	sources := &record.EventSelection{
		Project: s.Project, Ids: s.Events, Moments: s.Ids, Channels: s.Channels,
		Range: span{momentOf(wanted.from).from, momentOf(wanted.before).before}.encode(),
	}
	// The events of one moment stay together, since their deliveries' ids mingle.
	var moment span
	for left := c.budget(); ; {
		events, err := c.events(ctx, sources, MaxFilterItems)
		if err != nil {
			return ids.ID{}, err
		}
		for _, item := range events.Items {
			id := ids.FromBytes(item.Id)
			if left <= 0 && !moment.holds(id) {
				s.Range = wanted.within(span{moment.from, wanted.before}).encode()
				return moment.from, nil
			}
			moment, query.Sources = momentOf(id), append(query.Sources, item)
			for _, delivery := range item.Event.FirstDeliveries(id) {
				if wanted.holds(delivery) {
					left--
				}
			}
		}
		if events.Next.IsZero() {
			return ids.ID{}, nil
		}
		sources.Range = Paging{Before: events.Next}.narrow(sources.Range)
	}
}

// Count counts deliveries. If the count is not exact there may be more.
func (c *Client) Count(ctx context.Context, scope Scope, filter *hookwheelv1.DeliveryFilter) (*hookwheelv1.CountDeliveriesResponse, error) {
	selection, err := CompileDeliveries(scope, filter)
	if err != nil {
		return nil, err
	}
	query := &record.DeliveryQuery{Selection: selection, Scan: c.scan(countPages)}
	floor, err := c.addSources(ctx, query)
	if err != nil {
		return nil, err
	}
	counts, err := askAll[record.Count](ctx, c, c.deliveryPartitions(selection), func(uint16) *record.Query {
		return &record.Query{Kind: &record.Query_Count{Count: query}}
	})
	if err != nil {
		return nil, err
	}
	total := &hookwheelv1.CountDeliveriesResponse{Exact: floor.IsZero()}
	for _, count := range counts {
		total.Count += int64(count.Count)
		total.Exact = total.Exact && count.Exact
	}
	return total, nil
}

func (c *Client) delivery(ctx context.Context, scope Scope, id ids.ID) (*record.Item, error) {
	selection := &record.DeliverySelection{Project: scope.Project[:], Channels: encodeIDs(scope.Channels), Endpoints: encodeIDs(scope.Owned), Ids: [][]byte{id[:]}}
	// Its own partition comes first, so that a stored delivery needs no other.
	deliveries, err := c.deliveries(ctx, &record.DeliveryQuery{Selection: selection}, 1)
	if err == nil && len(deliveries.Items) == 0 {
		// It may be on its way. A range of one id is never more than a page's budget.
		selection.Range = span{id, allIDs().past(id, true).from}.encode()
		deliveries, err = c.deliveriesOrExpected(ctx, selection, 1)
	}
	if err != nil {
		return nil, err
	}
	if len(deliveries.Items) == 0 {
		return nil, ErrNotFound
	}
	return deliveries.Items[0], nil
}

// Delivery returns one delivery.
func (c *Client) Delivery(ctx context.Context, scope Scope, id ids.ID) (*hookwheelv1.Delivery, error) {
	item, err := c.delivery(ctx, scope, id)
	if err != nil {
		return nil, err
	}
	return c.presenter(scope.Project).delivery(item), nil
}

// Attempt returns an attempt with its details. Number 0 is the latest.
func (c *Client) Attempt(ctx context.Context, scope Scope, delivery ids.ID, number int) (*hookwheelv1.GetAttemptResponse, error) {
	if number < 0 {
		return nil, &routing.FieldError{Field: "number", Problem: fmt.Sprintf("counts from 1, so it cannot be %d", number)}
	}
	item, err := c.delivery(ctx, scope, delivery)
	if err != nil {
		return nil, err
	}
	attempts := item.Delivery.Attempts
	if number == 0 {
		number = len(attempts)
	}
	if number == 0 || number > len(attempts) {
		return nil, fmt.Errorf("%w: delivery %s has %d so far", ErrNoAttempt, ids.Delivery.Format(delivery), len(attempts))
	}

	query := &record.DetailsQuery{Delivery: item.Id, PayloadDeadlineMs: item.Delivery.PayloadDeadlineMs, Number: uint32(number)}
	var details record.AttemptDetails
	expired, err := c.expiring(ctx, delivery.Partition(), &record.Query{Kind: &record.Query_Details{Details: query}}, &details)
	if err != nil {
		return nil, err
	}
	response := &hookwheelv1.GetAttemptResponse{Attempt: showAttempt(attempts[number-1], number), DetailsExpired: expired}
	if !expired {
		response.Details = c.presenter(scope.Project).details(&details)
	}
	return response, nil
}
