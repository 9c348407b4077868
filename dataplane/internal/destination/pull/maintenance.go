package pull

import (
	"context"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// ephemeralLife is how long an ephemeral endpoint outlives its last listener.
	ephemeralLife = 7 * 24 * time.Hour
	// recheckDelay follows a failure, or an expiry that an unconfirmed clock shows.
	recheckDelay = time.Minute
)

// maintain does the work that no request causes, until the consumer closes: it ends a lease that
// has run out, deletes an idle ephemeral endpoint, and skips a backlog that is not wanted.
func (c *consumer) maintain() {
	for c.ctx.Err() == nil {
		again, err := c.maintainOnce()
		if err != nil && c.ctx.Err() == nil {
			c.Logger.Warn("cannot look after a CLI endpoint; trying again", "endpoint", ids.Endpoint.Format(c.id), "error", err)
			again = c.Clock.Now().Add(recheckDelay)
		}
		clock.Wait(c.ctx, c.Clock, c.wakeMaintenance, again)
	}
}

// maintainOnce returns when there is more to do, or zero.
func (c *consumer) maintainOnce() (again time.Time, err error) {
	c.leasing.Lock()
	defer c.leasing.Unlock()
	lease, err := c.lease(c.ctx)
	if err != nil || lease.GetListener() != "" {
		return c.heard.Add(leaseLife), err
	}
	endpoint := c.endpoint.Load()
	if endpoint.Ephemeral {
		again = time.UnixMilli(max(lease.GetSinceMs(), endpoint.CLI.Created.UnixMilli())).Add(ephemeralLife)
		if !clock.Earliest(c.Clock).Before(again) {
			return time.Time{}, c.DeleteIdle(c.ctx, endpoint)
		}
		if now := c.Clock.Now(); !now.Before(again) {
			again = now.Add(recheckDelay)
		}
	}
	if !endpoint.CLI.DeliverBacklog {
		err = c.skipBacklog(endpoint)
		if due := c.feed.NextDue(); !due.IsZero() && (again.IsZero() || due.Before(again)) {
			again = due
		}
	}
	return again, err
}

// untouched reports whether no listener has had the delivery. Only such a delivery can be skipped.
func untouched(delivery *record.Delivery) bool {
	return delivery.Holder == 0 && len(delivery.Attempts) == 0
}

// skipBacklog skips a batch of what is due while no listener is connected.
func (c *consumer) skipBacklog(endpoint *routing.Endpoint) error {
	c.reading.Lock()
	defer c.reading.Unlock()
	var skipped [][]byte
	left := partition.FanOutBatch
	err := c.feed.Take(c.ctx, dispatch.Demand{Endpoint: endpoint, Room: func() int { return left }, Wants: func(id ids.ID, delivery *record.Delivery) bool {
		if left--; untouched(delivery) {
			skipped = append(skipped, id.Bytes())
		}
		return false
	}})
	if err == nil {
		err = c.skip(c.ctx, skipped)
	}
	if err != nil {
		c.restart()
	}
	return err
}

func (c *consumer) skip(ctx context.Context, deliveries [][]byte) error {
	if len(deliveries) == 0 {
		return nil
	}
	return c.commit(ctx, &record.Command{Kind: &record.Command_End{End: &record.End{
		Project:    c.project[:],
		Deliveries: deliveries,
		Status:     hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED,
		Reason:     hookwheelv1.StatusReason_STATUS_REASON_BACKLOG_OFF,
		TimeMs:     c.Clock.Now().UnixMilli(),
	}}})
}
