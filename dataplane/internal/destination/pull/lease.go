package pull

import (
	"context"
	"errors"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// leaseLife is how long after its last pull a listener counts as connected.
	// Renewals are not replicated: a new leader grants a whole one.
	leaseLife = 30 * time.Second
	// ephemeralLife is how long an ephemeral endpoint outlives its last listener.
	ephemeralLife = 7 * 24 * time.Hour
	tendAgainIn   = time.Minute
)

// errOvertaken keeps a pull that its listener has abandoned from undoing the disconnection.
var errOvertaken = errors.New("the pull came after its session had disconnected")

// lease reads the lease, and first ends it if it has run out. The caller holds leasing.
func (d *desk) lease(ctx context.Context) (*record.Lease, error) {
	var queue record.Queue
	err := d.replica.Read(func(store partition.Reader) error {
		_, err := store.Message(keys.With(keys.Queues(nil, d.project), d.id), &queue)
		return err
	})
	if err != nil {
		return nil, err
	}
	connected := queue.Lease.GetListener() != ""
	d.connected.Store(connected)
	if connected && !d.Clock.Now().Before(d.heard.Add(leaseLife)) {
		return d.setListener(ctx, queue.Lease, "")
	}
	return queue.Lease, nil
}

// setListener gives the lease to a listener, or to none. The caller holds leasing.
func (d *desk) setListener(ctx context.Context, old *record.Lease, listener string) (*record.Lease, error) {
	lease := &record.Lease{Sequence: old.GetSequence() + 1, Listener: listener, SinceMs: d.Clock.Now().UnixMilli()}
	if listener != "" && old.GetListener() != "" {
		lease.SinceMs = old.SinceMs // A takeover leaves no gap.
	}
	d.endPull()
	d.reading.Lock()
	d.startOver()
	d.reading.Unlock()

	defer wake(d.wakeTend)
	command := &record.SetLease{Project: d.project[:], Endpoint: d.id[:], Lease: lease, CatalogIndex: d.Table.Index()}
	if err := d.commit(ctx, &record.Command{Kind: &record.Command_SetLease{SetLease: command}}); err != nil {
		return nil, err
	}
	d.connected.Store(listener != "")
	return lease, nil
}

// connect takes or renews the lease for a pull, which replaces the one that
// waits. The lease that it returns is another listener's if the pull is refused.
func (d *desk) connect(ctx context.Context, request *hookwheelv1.PullRequest, endPull context.CancelFunc) (*record.Lease, error) {
	d.leasing.Lock()
	defer d.leasing.Unlock()
	if request.Cursor != "" && holderOf(request.Listener, request.Session) == d.left {
		d.left = 0
		return nil, errOvertaken
	}
	lease, err := d.lease(ctx)
	if current := lease.GetListener(); err == nil && current != request.Listener && (current == "" || request.Takeover) {
		lease, err = d.setListener(ctx, lease, request.Listener)
	}
	if err == nil && lease.Listener == request.Listener {
		d.endPull()
		d.heard, d.endPull = d.Clock.Now(), endPull
	}
	return lease, err
}

func (d *desk) disconnect(ctx context.Context, request *hookwheelv1.ReportRequest) error {
	d.leasing.Lock()
	defer d.leasing.Unlock()
	lease, err := d.lease(ctx)
	if err == nil && lease.GetListener() == request.Listener {
		d.left = holderOf(request.Listener, request.Session)
		_, err = d.setListener(ctx, lease, "")
	}
	return err
}

// tend does what no request causes, until the desk closes.
func (d *desk) tend() {
	for d.ctx.Err() == nil {
		again, err := d.tendOnce()
		if err != nil && d.ctx.Err() == nil {
			d.Logger.Warn("cannot look after a CLI endpoint; trying again", "endpoint", ids.Endpoint.Format(d.id), "error", err)
			again = d.Clock.Now().Add(tendAgainIn)
		}
		stop := func() {}
		if !again.IsZero() {
			stop = d.Clock.Alarm(again, func() { wake(d.wakeTend) })
		}
		select {
		case <-d.wakeTend:
		case <-d.ctx.Done():
		}
		stop()
	}
}

// tendOnce returns when there is more to do, or zero.
func (d *desk) tendOnce() (again time.Time, err error) {
	d.leasing.Lock()
	defer d.leasing.Unlock()
	lease, err := d.lease(d.ctx)
	if err != nil || lease.GetListener() != "" {
		return d.heard.Add(leaseLife), err
	}
	endpoint := d.endpoint.Load()
	if endpoint.Ephemeral {
		again = time.UnixMilli(max(lease.GetSinceMs(), endpoint.CLI.Created.UnixMilli())).Add(ephemeralLife)
		if !clock.Earliest(d.Clock).Before(again) {
			return time.Time{}, d.DeleteIdle(d.ctx, endpoint)
		}
		if now := d.Clock.Now(); !now.Before(again) {
			again = now.Add(tendAgainIn)
		}
	}
	if !endpoint.CLI.DeliverBacklog {
		err = d.skipBacklog()
		if due, found := d.nextDue(); found && (again.IsZero() || due.Before(again)) {
			again = due
		}
	}
	return again, err
}

// untouched reports whether no listener has had the delivery. Only such a one can be skipped.
func untouched(delivery *record.Delivery) bool {
	return delivery.Holder == 0 && len(delivery.Attempts) == 0
}

// skipBacklog skips a batch of what is due while no listener is connected.
func (d *desk) skipBacklog() (err error) {
	d.reading.Lock()
	defer d.reading.Unlock()
	defer func() {
		if err != nil {
			d.startOver()
		}
	}()
	var skipped [][]byte
	for list := range lists {
		found, err := d.advance(list, partition.FanOutBatch, d.Clock.Now())
		if err != nil {
			return err
		}
		for _, at := range found {
			if delivery, err := d.delivery(at.id); err != nil {
				return err
			} else if delivery != nil && untouched(delivery) {
				skipped = append(skipped, at.id.Bytes())
			}
		}
	}
	return d.skip(d.ctx, skipped)
}

func (d *desk) skip(ctx context.Context, deliveries [][]byte) error {
	if len(deliveries) == 0 {
		return nil
	}
	return d.commit(ctx, &record.Command{Kind: &record.Command_End{End: &record.End{
		Project:    d.project[:],
		Deliveries: deliveries,
		Status:     hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SKIPPED,
		Reason:     hookwheelv1.StatusReason_STATUS_REASON_BACKLOG_OFF,
		TimeMs:     d.Clock.Now().UnixMilli(),
	}}})
}
