package dispatch

import (
	"time"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
)

const (
	mostLoaders = 4
	// loadPayloadBytes is how much of their payloads is read with a load's deliveries.
	loadPayloadBytes = 2 << 20
)

// load is one read of a queue's stored list.
type load struct {
	list   int
	from   position
	limit  int
	nowMS  int64
	room   int // For payloads.
	claims []*claim
	rest   position // Where it stopped.
}

// wantsLoad reports whether a list runs low and has due deliveries on disk.
func (d *Dispatcher) wantsLoad(q *queue, list int, now time.Time) bool {
	source := &q.sources[list]
	source.head() // Claims that were released must not make the list look full.
	return source.cursor.dueMS <= now.UnixMilli() && source.ready.length <= d.lookahead(q)/2
}

func (d *Dispatcher) requestLoad(q *queue) {
	d.toLoad.Join(&q.loadTurn)
	if d.loaders < mostLoaders {
		d.loaders++
		go d.loadAll()
	}
}

func (d *Dispatcher) loadAll() {
	for d.loadNext() {
	}
}

func (d *Dispatcher) loadNext() (more bool) {
	now := d.lock()
	q, found := d.toLoad.Pop()
	if !found {
		d.loaders--
		d.unlock(now)
		return false
	}
	var loads []load
	room := min(loadPayloadBytes, bufferBytes/2-d.bufferedBytes)
	for list := range q.sources {
		if d.wantsLoad(q, list, now) {
			loads = append(loads, load{list: list, from: q.sources[list].cursor, limit: d.lookahead(q), nowMS: now.UnixMilli(), room: room})
			q.sources[list].cursor = nowhere // Commits during the read move it back.
		}
	}
	q.loading = true
	d.unlock(now)

	err := q.term.replica.Read(func(store partition.Reader) error {
		for i := range loads {
			if err := loads[i].read(store, q); err != nil {
				return err
			}
		}
		return nil
	})

	now = d.lock()
	defer d.unlock(now)
	if !q.term.ended {
		d.finishLoads(q, loads, err, now)
	}
	return true
}

func (d *Dispatcher) finishLoads(q *queue, loads []load, err error, now time.Time) {
	for _, load := range loads {
		if err != nil {
			q.sources[load.list].rewind(load.from)
			continue
		}
		q.sources[load.list].rewind(load.rest)
		for _, c := range load.claims {
			// What a commit changed during the read may be stale here; that commit has offered it again.
			if _, changed := q.changedWhileLoading[c.id]; !changed && q.term.claims[c.id] == nil {
				d.buffer(c)
			}
		}
	}
	if err != nil {
		d.storeFailed(q, err, now)
	}
	q.loading, q.changedWhileLoading = false, nil
	d.review(q, now)
}

func (l *load) read(store partition.Reader, q *queue) error {
	listed, err := l.scan(store, q)
	if err != nil {
		return err
	}
	err = store.Neighbors(len(listed), func(store partition.Reader) error {
		for _, at := range listed {
			delivery, err := store.Delivery(q.id.Project, at.id)
			if err != nil {
				return err
			}
			if delivery != nil && delivery.IsQueued() && delivery.DueMs == at.dueMS {
				l.claims = append(l.claims, &claim{queue: q, id: at.id, delivery: delivery})
			}
		}
		return nil
	})
	if err != nil || l.room <= 0 {
		return err
	}
	return store.Neighbors(len(l.claims), l.readPayloads)
}

// readPayloads leaves those that do not fit to be read when their attempt starts.
func (l *load) readPayloads(store partition.Reader) (err error) {
	for _, c := range l.claims {
		if l.room -= int(c.delivery.PayloadBytes); l.room < 0 {
			break
		}
		if c.payload, err = store.Payload(c.delivery); err != nil {
			break
		}
	}
	return err
}

// scan returns the list's next entries that are due.
func (l *load) scan(store partition.Reader, q *queue) (listed []position, err error) {
	var prefix, start []byte
	if l.list == freshList {
		prefix = keys.Fresh(nil, q.id.Project, q.id.Queue)
		start = keys.With(prefix, l.from.id)
	} else {
		prefix = keys.Due(nil, q.id.Project, q.id.Queue)
		start = keys.With(keys.WithTime(prefix, l.from.dueMS), l.from.id)
	}
	l.rest = nowhere
	err = store.Scan(start, keys.End(prefix), func(key, _ []byte) (bool, error) {
		at := position{id: keys.LastID(key)}
		if l.list == dueList {
			at.dueMS = keys.Time(key[len(prefix):])
		}
		if at.dueMS > l.nowMS || len(listed) == l.limit {
			l.rest = at
			return false, nil
		}
		listed = append(listed, at)
		return true, nil
	})
	return listed, err
}

// noteChange keeps a read that is under way from bringing back an old record.
func (q *queue) noteChange(id ids.ID) {
	if !q.loading {
		return
	}
	if q.changedWhileLoading == nil {
		q.changedWhileLoading = map[ids.ID]struct{}{}
	}
	q.changedWhileLoading[id] = struct{}{}
}

// storeFailed holds a queue for a moment, so that a failing disk is not hammered.
func (d *Dispatcher) storeFailed(q *queue, err error, now time.Time) {
	if q.term.ctx.Err() == nil && !now.Before(q.heldUntil) {
		d.Logger.Error("cannot prepare pending deliveries; trying again", "partition", q.term.replica.Number, "error", err)
	}
	q.heldUntil = now.Add(time.Second)
}
