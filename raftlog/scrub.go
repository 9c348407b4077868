package raftlog

import (
	"errors"
	"math"
	"time"
)

// The log is a second copy of what the machines store, and must not outlive it for
// long. Truncation by size never comes on a quiet node, so at each scrub a replica also
// drops the entries that it had applied by the scrub before, and the next scrub deletes
// the files that held them. An entry is thus in no file three intervals after it was applied.
//
// Entries that another member has yet to apply are kept for it, unless they expired
// expiryGraceScrubs ago. That member must then be sent a checkpoint.
const (
	defaultScrubInterval = 30 * time.Second
	expiryGraceScrubs    = 20
)

// scrubbing is what a replica noted at its last scrubs.
type scrubbing struct {
	applied uint64
	// expired holds the machine's answers, the oldest first.
	expired [expiryGraceScrubs]uint64
}

func (h *Host) scrubRegularly() {
	for sleep(h.ctx, h.config.ScrubInterval) {
		var err error
		for _, r := range *h.routes.Load() {
			if g := r.group.Load(); g != nil && !g.config.Small {
				err = errors.Join(err, g.scrub())
			}
		}
		if err = h.failIfDamaged(errors.Join(err, h.logs.Scrub())); err != nil && h.ctx.Err() == nil && !errors.Is(err, ErrClosed) {
			h.logger.Error("cannot remove old entries from the log", "error", err)
		}
	}
}

func (g *Group) scrub() error {
	c, s := g.consensus.Load(), &g.scrubbing
	applied, expired := s.applied, s.expired[0]
	s.applied = g.applied.get()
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
	firstKept := min(applied, max(c.appliedByOthers(), expired))
	if firstKept <= first {
		return nil
	}
	return c.dropLog(c.ctx, firstKept, firstKept)
}

// appliedByOthers returns an index that every other member has applied. It is 0 if one does not answer.
func (c *consensus) appliedByOthers() uint64 {
	var others []NodeID
	for _, member := range c.members() {
		if node := NodeID(member.ID); node != c.group.host.id {
			others = append(others, node)
		}
	}
	_, answers := c.group.route.survey(others, math.MaxUint64)
	if len(answers) < len(others) {
		return 0
	}
	least := uint64(math.MaxUint64)
	for _, answer := range answers {
		least = min(least, answer.applied)
	}
	return least
}
