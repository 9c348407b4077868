package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// ErrNotPending means that a delivery cannot be hurried.
var ErrNotPending = errors.New("only a pending delivery can be retried")

func (c *Client) partitionPage(ctx context.Context, number uint16, query *record.Query) (found, error) {
	page, err := askOne[record.Page](ctx, c, number, query)
	if err != nil {
		return found{}, err
	}
	return found{Items: page.Items, Next: ids.FromBytes(page.Last)}, nil
}

// ScanDeliveries runs one scan in one partition. Next is the last id examined.
func (c *Client) ScanDeliveries(ctx context.Context, number uint16, selection *record.DeliverySelection, scan *record.Scan) (Page[*record.Item], error) {
	query := &record.DeliveryQuery{Selection: selection, Scan: scan, Limit: scan.Records}
	deliveries, err := c.partitionPage(ctx, number, &record.Query{Kind: &record.Query_Deliveries{Deliveries: query}})
	return Page[*record.Item](deliveries), err
}

// ScanEvents is ScanDeliveries for the events that have any of the statuses, if some are given.
func (c *Client) ScanEvents(ctx context.Context, scope Scope, number uint16, selection *record.EventSelection, statuses []hookwheelv1.EventStatus, scan *record.Scan) (Page[*record.Item], error) {
	query := &record.EventQuery{Selection: selection, Scan: scan, Limit: scan.Records}
	events, err := c.partitionPage(ctx, number, &record.Query{Kind: &record.Query_Events{Events: query}})
	if err != nil || len(statuses) == 0 {
		return Page[*record.Item](events), err
	}
	events.cut(c.affordable(events.Items))
	actual, err := c.statuses(ctx, scope, events.Items)
	page, wanted := Page[*record.Item]{Next: events.Next}, choiceOf(statuses)
	for i, status := range actual {
		if wanted.has(status) {
			page.Items = append(page.Items, events.Items[i])
		}
	}
	return page, err
}

// Progress returns, for each of some partitions, how far it has come with each
// operation. No partitions means all.
func (c *Client) Progress(ctx context.Context, operations []ids.ID, numbers ...uint16) ([]*record.Progresses, error) {
	if len(numbers) == 0 {
		numbers = c.allPartitions()
	}
	query := &record.Query{Kind: &record.Query_Progress{Progress: &record.ProgressQuery{Operations: encodeIDs(operations)}}}
	return askAll[record.Progresses](ctx, c, numbers, func(uint16) *record.Query { return query })
}

// Outboxes returns, for each partition, how far its hand-offs to a target have come.
func (c *Client) Outboxes(ctx context.Context, target uint16) ([]*record.Outbox, error) {
	query := &record.Query{Kind: &record.Query_Outbox{Outbox: &record.OutboxQuery{Target: uint32(target)}}}
	return askAll[record.Outbox](ctx, c, c.allPartitions(), func(uint16) *record.Query { return query })
}

// Retry makes a pending delivery due now, and returns it. It calls approve
// first, once the delivery is known to be pending.
func (c *Client) Retry(ctx context.Context, scope Scope, id ids.ID, approve func() error) (*hookwheelv1.Delivery, error) {
	item, err := c.delivery(ctx, scope, id)
	switch {
	case err != nil:
		return nil, err
	case !item.Delivery.IsPending():
		return nil, fmt.Errorf("%w, and this one has the status %v; replay it instead", ErrNotPending, item.Delivery.Status)
	case item.Delivery.Reason == hookwheelv1.StatusReason_STATUS_REASON_HANDOFF:
		return nil, fmt.Errorf("%w: the delivery has yet to reach partition %d", ErrUnavailable, id.Partition())
	}
	if err := approve(); err != nil {
		return nil, err
	}
	retry := &record.Retry{Project: scope.Project[:], Delivery: id[:], Attempts: uint32(len(item.Delivery.Attempts)), DueMs: c.Clock.Now().UnixMilli()}
	command := &record.Command{Kind: &record.Command_Retry{Retry: retry}}
	if err := c.propose(ctx, id.Partition(), command); err != nil {
		return nil, err
	}
	return c.Delivery(ctx, scope, id)
}
