package retention

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/raftlog"
)

const (
	// restFactor keeps a replica's compactions for retention to a small share of its time.
	restFactor      = 100
	shortestRest    = 5 * time.Second
	compactionLimit = 20 * time.Second
)

// Reclaimer returns one replica's swept space to the file system. Pebble
// compacts when enough has been written, so on a quiet node it would keep
// deleted files for good.
type Reclaimer struct {
	Host   *raftlog.Host
	Group  raftlog.GroupID
	Clock  clock.Clock
	Logger *slog.Logger

	mu        sync.Mutex
	horizonMS int64 // 0 if nothing is owed.
	busy      bool  // It compacts or rests.
}

// Swept says that a sweep has been applied. It does not block.
func (r *Reclaimer) Swept(horizonMS int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.horizonMS = horizonMS
	if !r.busy {
		r.busy = true
		go r.reclaim()
	}
}

func (r *Reclaimer) reclaim() {
	r.mu.Lock()
	horizonMS := r.horizonMS
	r.horizonMS, r.busy = 0, horizonMS != 0
	r.mu.Unlock()
	if horizonMS == 0 {
		return
	}
	began := time.Now()
	if group := r.Host.Group(r.Group); group != nil {
		err := group.View(func(state pebble.Reader) error { return compact(state.(*pebble.DB), horizonMS) })
		if err != nil && !errors.Is(err, raftlog.ErrClosed) && !errors.Is(err, context.DeadlineExceeded) {
			r.Logger.Error("cannot compact expired data", "error", err)
		}
	}
	r.Clock.Alarm(r.Clock.Now().Add(max(restFactor*time.Since(began), shortestRest)), r.reclaim)
}

// compact names only the expired payloads, but takes with it the newest files,
// which hold the tombstones of all else.
func compact(db *pebble.DB, horizonMS int64) error {
	ctx, cancel := context.WithTimeout(context.Background(), compactionLimit)
	defer cancel()
	flushed, err := db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
	case <-ctx.Done(): // A full disk must not keep the node from stopping.
		return ctx.Err()
	}
	for _, list := range keys.Perishable() {
		if err := db.Compact(ctx, list, keys.WithTime(list[:1:1], horizonMS+1), false); err != nil {
			return err
		}
	}
	return nil
}
