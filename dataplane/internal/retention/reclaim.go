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
	// The wait after a compaction is intervalFactor times its duration, so that compacting takes a
	// small share of a replica's time.
	intervalFactor  = 100
	minInterval     = 5 * time.Second
	compactionLimit = 20 * time.Second
)

// Reclaimer returns the space of one replica's swept data to the file system. Pebble compacts only
// when enough has been written, so a quiet node would otherwise keep that space forever.
type Reclaimer struct {
	Host   *raftlog.Host
	Group  raftlog.GroupID
	Clock  clock.Clock
	Logger *slog.Logger

	mu        sync.Mutex
	horizonMS int64 // It is 0 if there has been no sweep since the last compaction.
	busy      bool  // A compaction, or the wait after one, is under way.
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
	r.Clock.Alarm(r.Clock.Now().Add(max(intervalFactor*time.Since(began), minInterval)), r.reclaim)
}

// compact asks only for the ranges of expired payloads. Pebble also compacts the newest files along
// with them, and those contain the tombstones of all other keys.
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
