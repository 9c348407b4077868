package pull

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/dispatch"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/sched/wake"
)

// maxEnded bounds the ended deliveries that a listener has yet to be told of.
const maxEnded = 4096

// consumer is the leader's state for one CLI endpoint. Its mutexes are taken in the order in which they are declared.
type consumer struct {
	*Service
	replica     partition.Replica
	id, project ids.ID
	feed        *dispatch.Feed
	ctx         context.Context
	close       context.CancelFunc
	endpoint    atomic.Pointer[routing.Endpoint]
	connected   atomic.Bool

	wakePull, wakeMaintenance wake.Signal

	// leasing is locked while acting on the lease.
	leasing sync.Mutex
	heard   time.Time // The last pull, or the start of this leadership.
	endPull context.CancelFunc
	left    uint64 // The session that last disconnected.

	// reading is locked while taking from the feed.
	reading sync.Mutex
	cursor  string // The cursor of the last answer, or empty if that may not have arrived.
	session uint64 // The session that the cursor belongs to.
	told    *routing.Endpoint

	mu    sync.Mutex
	ended []string
	// confinement is that of the last pull. It is written with reading locked too.
	confinement authz.Confinement
}

func newConsumer(p *Partition, endpoint *routing.Endpoint) *consumer {
	c := &consumer{
		Service: p.service, replica: p.replica, id: endpoint.ID, project: endpoint.Project,
		wakePull: wake.New(), wakeMaintenance: wake.New(), heard: p.service.Clock.Now(), endPull: func() {},
	}
	c.ctx, c.close = context.WithCancel(p.ctx)
	c.endpoint.Store(endpoint)
	c.feed = p.dispatch.OpenFeed(endpoint, c)
	return c
}

func (c *consumer) configure(endpoint *routing.Endpoint) {
	c.endpoint.Store(endpoint)
	c.wakePull.Send()
	c.wakeMaintenance.Send()
}

// Changed implements dispatch.Consumer.
func (c *consumer) Changed(change *partition.DeliveryChange) {
	c.mu.Lock()
	if delivery := change.Delivery; !delivery.IsPending() && delivery.Holder != 0 && len(c.ended) < maxEnded {
		c.ended = append(c.ended, ids.Delivery.Format(change.ID))
	}
	c.mu.Unlock()
	c.wakePull.Send()
	if !c.connected.Load() && !c.endpoint.Load().CLI.DeliverBacklog {
		c.wakeMaintenance.Send()
	}
}

// Reaches implements dispatch.Consumer.
func (c *consumer) Reaches(delivery *record.Delivery) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.connected.Load() && c.mayGet(c.confinement, delivery)
}

// restart forgets what the listener was offered and told. The caller has locked reading.
func (c *consumer) restart() {
	c.cursor, c.told = "", nil
	c.feed.Restart()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = nil
}

// delivery reads one of the endpoint's deliveries. Any other is nil.
func (c *consumer) delivery(id ids.ID) (delivery *record.Delivery, err error) {
	err = c.replica.Read(func(store partition.Reader) error {
		delivery, err = store.Delivery(c.project, id)
		return err
	})
	if ids.FromBytes(delivery.GetQueue()) != c.id {
		return nil, err
	}
	return delivery, err
}

func (c *consumer) commit(ctx context.Context, command *record.Command) error {
	_, err := c.replica.Execute(ctx, command)
	return err
}
