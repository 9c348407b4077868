package pull

import (
	"context"
	"errors"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// leaseLife is how long after its last pull a listener counts as connected.
// Renewals are not replicated: a new leader grants a whole one.
const leaseLife = 30 * time.Second

// errOvertaken keeps a pull that its listener has abandoned from undoing the disconnection.
var errOvertaken = errors.New("the pull came after its session had disconnected")

// lease reads the lease, and first ends it if it has run out. The caller has locked leasing.
func (c *consumer) lease(ctx context.Context) (*record.Lease, error) {
	var queue record.Queue
	err := c.replica.Read(func(store partition.Reader) error {
		_, err := store.Message(keys.With(keys.Queues(nil, c.project), c.id), &queue)
		return err
	})
	if err != nil {
		return nil, err
	}
	connected := queue.Lease.GetListener() != ""
	c.connected.Store(connected)
	if connected && !c.Clock.Now().Before(c.heard.Add(leaseLife)) {
		return c.setListener(ctx, queue.Lease, "")
	}
	return queue.Lease, nil
}

// setListener gives the lease to a listener, or to none. The caller has locked leasing.
func (c *consumer) setListener(ctx context.Context, old *record.Lease, listener string) (*record.Lease, error) {
	lease := &record.Lease{Sequence: old.GetSequence() + 1, Listener: listener, SinceMs: c.Clock.Now().UnixMilli()}
	if listener != "" && old.GetListener() != "" {
		lease.SinceMs = old.SinceMs // A takeover leaves no gap.
	}
	c.endPull()
	c.reading.Lock()
	c.restart()
	c.reading.Unlock()

	defer c.wakeMaintenance.Send()
	command := &record.SetLease{Project: c.project[:], Endpoint: c.id[:], Lease: lease, CatalogIndex: c.Table.Index()}
	if err := c.commit(ctx, &record.Command{Kind: &record.Command_SetLease{SetLease: command}}); err != nil {
		return nil, err
	}
	c.connected.Store(listener != "")
	return lease, nil
}

// connect takes or renews the lease for a pull, which replaces the one that
// waits. The lease that it returns is another listener's if the pull is refused.
func (c *consumer) connect(ctx context.Context, request *hookwheelv1.PullRequest, endPull context.CancelFunc) (*record.Lease, error) {
	c.leasing.Lock()
	defer c.leasing.Unlock()
	if request.Cursor != "" && sessionOf(request.Listener, request.Session) == c.left {
		c.left = 0
		return nil, errOvertaken
	}
	lease, err := c.lease(ctx)
	if current := lease.GetListener(); err == nil && current != request.Listener && (current == "" || request.Takeover) {
		lease, err = c.setListener(ctx, lease, request.Listener)
	}
	if err == nil && lease.Listener == request.Listener {
		c.endPull()
		c.heard, c.endPull = c.Clock.Now(), endPull
	}
	return lease, err
}

func (c *consumer) disconnect(ctx context.Context, request *hookwheelv1.ReportRequest) error {
	c.leasing.Lock()
	defer c.leasing.Unlock()
	lease, err := c.lease(ctx)
	if err == nil && lease.GetListener() == request.Listener {
		c.left = sessionOf(request.Listener, request.Session)
		_, err = c.setListener(ctx, lease, "")
	}
	return err
}
