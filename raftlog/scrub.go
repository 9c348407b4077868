package raftlog

import (
	"errors"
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
)

// scrubbing is what a replica noted at its last scrubs.
type scrubbing struct {
	applied uint64
	// expired has the machine's answers, the oldest first.
	expired [expiryGraceScrubs]uint64
}

func (h *Host) scrubRegularly() {
	for sleep(h.ctx, h.config.ScrubInterval) {
		var err error
		for _, g := range h.groups() {
			if err = errors.Join(err, g.copier.dropIfUnused()); !g.config.Small {
				err = errors.Join(err, g.scrub())
			}
		}
		if logs := h.logs.Load(); logs != nil {
			err = errors.Join(err, logs.Scrub())
		}
		if err = h.failIfDamaged(err); err != nil && h.ctx.Err() == nil && !errors.Is(err, ErrClosed) {
			h.logger.Error("cannot remove old entries from the log", "error", err)
		}
	}
}

func (g *Group) scrub() error {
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
	return c.dropLog(c.ctx, firstKept, firstKept)
}
