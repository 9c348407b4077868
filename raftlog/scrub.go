package raftlog

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// The log is a second copy of what the machines store, and must not outlive it for
// long. Truncation by size never comes on a quiet node, so at each scrub a replica also
// drops the entries that it had applied by the scrub before, and the next scrub deletes
// the files that held them. An entry is thus in no file three intervals after it was applied.
//
// Entries that another member has yet to apply are kept for it, unless they expired
// expiryGraceScrubs ago. That member must then be filled with a copy.
const (
	defaultScrubInterval = 30 * time.Second
	expiryGraceScrubs    = 20
	// scrubsAtOnce is how many replicas ask their members together. Each waits surveyTimeout for one that is silent.
	scrubsAtOnce = 32
)

// scrubbing is what a replica noted at its last scrubs.
type scrubbing struct {
	applied uint64
	// expired has the machine's answers, the oldest first.
	expired [expiryGraceScrubs]uint64
}

// scrubRegularly keeps its pace however long a scrub takes, since the log's lifetime is counted in scrubs.
// It also closes the connections that a rise of the cluster version has left unused.
func (h *Host) scrubRegularly() {
	ticker := time.NewTicker(h.config.ScrubInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-h.ctx.Done():
			return
		}
		if err := h.failIfDamaged(h.scrub()); err != nil && h.ctx.Err() == nil && !errors.Is(err, ErrClosed) {
			h.logger.Error("cannot remove old entries from the log", "error", err)
		}
		h.closeUnsharedConnections()
	}
}

func (h *Host) scrub() (err error) {
	var flushing sync.Mutex
	for some := range slices.Chunk(h.groups(), scrubsAtOnce) {
		errs := make([]error, len(some))
		var scrubs sync.WaitGroup
		for i, g := range some {
			if err = errors.Join(err, g.copier.dropIfUnused()); !g.config.Small {
				scrubs.Go(func() { errs[i] = g.scrub(&flushing) })
			}
		}
		scrubs.Wait()
		err = errors.Join(err, errors.Join(errs...))
	}
	if logs := h.logs.Load(); logs != nil {
		err = errors.Join(err, logs.Scrub())
	}
	return err
}

// scrub holds flushing while it drops entries, so that the replicas do not all write their memtables at once.
func (g *Group) scrub(flushing *sync.Mutex) error {
	c, s := g.consensus.Load(), &g.scrubbing
	applied, expired := s.applied, s.expired[0]
	s.applied = g.applied.Get()
	copy(s.expired[:], s.expired[1:])
	if g.config.Expired != nil {
		s.expired[len(s.expired)-1] = g.config.Expired()
	}
	if !c.users.enter() {
		return nil
	}
	defer c.users.leave()
	first, _ := c.log.Bounds()
	if applied <= first {
		return nil
	}
	firstKept := min(applied, max(c.firstWanted(), expired))
	if firstKept <= first {
		return nil
	}
	flushing.Lock()
	defer flushing.Unlock()
	return c.dropLog(c.ctx, firstKept, firstKept)
}
