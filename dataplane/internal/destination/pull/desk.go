package pull

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/authz"
	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// mostRemembered bounds a desk's unconfirmed offers, and its notices of ended deliveries.
const mostRemembered = 4096

// The stored lists of a queue.
const (
	freshList = iota
	dueList
	lists
)

// position is a place in a stored list. In the fresh list dueMS is always 0.
type position struct {
	dueMS int64
	id    ids.ID
}

// nowhere is past the end of a list.
var nowhere = position{dueMS: math.MaxInt64}

func (p position) list() int {
	if p.dueMS == 0 {
		return freshList
	}
	return dueList
}

// desk is where one endpoint's deliveries are picked up. Its mutexes are taken
// in the order in which they are declared.
type desk struct {
	*Service
	replica     partition.Replica
	id, project ids.ID
	ctx         context.Context
	close       context.CancelFunc
	endpoint    atomic.Pointer[routing.Endpoint]
	connected   atomic.Bool
	// Each of these holds a token if there may be something new to do.
	wakePull, wakeTend chan struct{}

	// leasing is held while acting on the lease.
	leasing sync.Mutex
	heard   time.Time // The last pull, or the start of this leadership.
	endPull context.CancelFunc
	left    uint64 // The session that last disconnected.

	// reading is held by whoever moves through the lists.
	reading   sync.Mutex
	cursor    string // Of the last answer; empty if that may not have arrived.
	holder    uint64 // The session that the cursor belongs to.
	told      *routing.Endpoint
	firstList int

	mu      sync.Mutex
	unread  [lists]position // At or before all that has not been looked at.
	offered map[ids.ID]struct{}
	ended   []string
	// confinement is that of the last pull. It is written with reading held too.
	confinement authz.Confinement
}

func newDesk(t *Term, endpoint *routing.Endpoint) *desk {
	d := &desk{
		Service: t.service, replica: t.replica, id: endpoint.ID, project: endpoint.Project,
		wakePull: make(chan struct{}, 1), wakeTend: make(chan struct{}, 1),
		heard: t.service.Clock.Now(), endPull: func() {}, offered: map[ids.ID]struct{}{},
	}
	d.ctx, d.close = context.WithCancel(t.ctx)
	d.endpoint.Store(endpoint)
	return d
}

func wake(token chan<- struct{}) {
	select {
	case token <- struct{}{}:
	default:
	}
}

func (d *desk) configure(endpoint *routing.Endpoint) {
	d.endpoint.Store(endpoint)
	wake(d.wakePull)
	wake(d.wakeTend)
}

func (d *desk) observe(change *partition.DeliveryChange) {
	delivery := change.Delivery
	d.mu.Lock()
	delete(d.offered, change.ID)
	if delivery.IsQueued() {
		d.rewind(delivery.DueMs, change.ID)
	} else if !delivery.IsPending() && delivery.Holder != 0 && len(d.ended) < mostRemembered {
		d.ended = append(d.ended, ids.Delivery.Format(change.ID))
	}
	d.mu.Unlock()
	wake(d.wakePull)
	if !d.connected.Load() && !d.endpoint.Load().CLI.DeliverBacklog {
		wake(d.wakeTend)
	}
}

// rewind makes sure that a delivery is looked at. The caller holds mu.
func (d *desk) rewind(dueMS int64, id ids.ID) {
	to := position{dueMS, id}
	if unread := &d.unread[to.list()]; dueMS < unread.dueMS || dueMS == unread.dueMS && id.Compare(unread.id) < 0 {
		*unread = to
	}
}

func (d *desk) putBack(at position) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rewind(at.dueMS, at.id)
}

// startOver forgets what was offered. The caller holds reading.
func (d *desk) startOver() {
	d.cursor, d.told = "", nil
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unread, d.ended = [lists]position{}, nil
	clear(d.offered)
}

// nextDue returns when there is something to look at in the lists, if ever.
func (d *desk) nextDue() (at time.Time, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dueMS := min(d.unread[freshList].dueMS, d.unread[dueList].dueMS)
	return time.UnixMilli(dueMS), dueMS != nowhere.dueMS
}

// advance returns up to limit places in a list that are due, and moves past
// them. After an error the caller must start over.
func (d *desk) advance(list, limit int, now time.Time) (found []position, err error) {
	d.mu.Lock()
	from := d.unread[list]
	if from.dueMS > now.UnixMilli() {
		d.mu.Unlock()
		return nil, nil
	}
	d.unread[list] = nowhere // Commits during the read move it back.
	d.mu.Unlock()

	prefix := keys.Fresh(nil, d.project, d.id)
	start := keys.With(prefix, from.id)
	if list == dueList {
		prefix = keys.Due(nil, d.project, d.id)
		start = keys.With(keys.WithTime(prefix, from.dueMS), from.id)
	}
	err = d.replica.Read(func(store partition.Reader) error {
		return store.Scan(start, keys.End(prefix), func(key, _ []byte) (bool, error) {
			at := position{id: keys.LastID(key)}
			if list == dueList {
				at.dueMS = keys.Time(key[len(prefix):])
			}
			if at.dueMS > now.UnixMilli() || len(found) == limit {
				d.putBack(at)
				return false, nil
			}
			found = append(found, at)
			return true, nil
		})
	})
	return found, err
}

// delivery reads one of the endpoint's deliveries. Any other is nil.
func (d *desk) delivery(id ids.ID) (delivery *record.Delivery, err error) {
	err = d.replica.Read(func(store partition.Reader) error {
		delivery, err = store.Delivery(d.project, id)
		return err
	})
	if ids.FromBytes(delivery.GetQueue()) != d.id {
		return nil, err
	}
	return delivery, err
}

// payload reads a delivery's payload. It is nil if that has expired.
func (d *desk) payload(delivery *record.Delivery) (*record.Payload, error) {
	var encoded []byte
	err := d.replica.Read(func(store partition.Reader) (err error) {
		encoded, err = store.Payload(delivery)
		return err
	})
	if encoded == nil || clock.Earliest(d.Clock).UnixMilli() >= delivery.PayloadDeadlineMs {
		return nil, err
	}
	payload := new(record.Payload)
	return payload, payload.UnmarshalVTUnsafe(encoded)
}

func (d *desk) commit(ctx context.Context, command *record.Command) error {
	_, err := d.replica.Execute(ctx, command)
	return err
}
