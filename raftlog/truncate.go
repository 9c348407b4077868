package raftlog

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// How much log is kept behind the durable state, in units of truncation.interval.
const (
	// keptForFollowers lets a follower that was away briefly do without a checkpoint.
	keptForFollowers = 4
	// keptForCatchUp is the most that a follower in contact can hold back, as it
	// must while it receives a checkpoint.
	keptForCatchUp = 128

	// smallLogDivisor shortens the interval for a log in bbolt, which deletes slowly.
	smallLogDivisor = 32
)

// truncation decides by bytes when a replica's log is cut; Raft counts entries.
type truncation struct {
	interval int64
	applied  atomic.Int64 // bytes since the last truncation
	wake     chan struct{}
	mu       sync.Mutex // one truncation at a time
}

func (t *truncation) init(g *Group) {
	t.interval = g.host.config.SnapshotBytes
	if g.config.Small {
		t.interval /= smallLogDivisor
	}
	t.wake = make(chan struct{}, 1)
}

func (t *truncation) count(bytes int) {
	const entryOverhead = 128
	if t.applied.Add(int64(bytes+entryOverhead)) >= t.interval {
		nudge(t.wake)
	}
}

func (c *consensus) truncateAsNeeded() {
	t := &c.truncation
	for {
		select {
		case <-t.wake:
		case <-c.ctx.Done():
			return
		}
		if t.applied.Load() < t.interval {
			continue
		}
		if err := c.truncate(c.ctx, false); err != nil && c.ctx.Err() == nil {
			c.group.logger.Error("cannot truncate the log", "error", err)
		}
	}
}

// truncate drops log entries that the flushed state has made needless. Under
// load it relies on the flushes that Pebble makes anyway, and leaves the log
// files to write over. A thorough one flushes, and gives that space back.
func (c *consensus) truncate(ctx context.Context, thorough bool) error {
	c.truncation.applied.Store(0)
	flushed, err := positionOf(c.db, true)
	if err != nil {
		return err
	}
	mustFlush := c.group.applied.get()
	if !thorough && c.log.BytesBetween(flushed.index, mustFlush) < c.truncation.interval {
		mustFlush = 0
	}
	if err = c.dropLog(ctx, mustFlush, c.firstWanted()); err == nil && thorough && !c.group.config.Small {
		err = c.group.host.logs.Shrink()
	}
	return c.group.host.failIfDamaged(err)
}

// dropLog flushes the state unless it is durable up to mustFlush, and then drops the
// entries before firstKept that a restart would not replay.
func (c *consensus) dropLog(ctx context.Context, mustFlush, firstKept uint64) error {
	c.truncation.mu.Lock()
	defer c.truncation.mu.Unlock()
	flushed, err := positionOf(c.db, true)
	if err == nil && flushed.index < mustFlush {
		if err = flush(ctx, c.db); err == nil {
			flushed, err = positionOf(c.db, true)
		}
	}
	if err != nil {
		return err
	}
	if c.ctx.Err() != nil {
		return ErrClosed
	}
	return c.log.DropBefore(min(flushed.index, firstKept))
}

func (h *Host) failIfDamaged(err error) error {
	if errors.Is(err, ErrDamaged) {
		h.fail(err)
	}
	return err
}

// firstWanted returns the first entry that is kept for other reasons than replay.
func (c *consensus) firstWanted() uint64 {
	interval := c.truncation.interval
	members := c.members()
	if len(members) <= 1 || c.group.host.DiskLow() {
		return c.log.StartOfTail(0)
	}
	wanted, limit := c.log.StartOfTail(keptForFollowers*interval), c.log.StartOfTail(keptForCatchUp*interval)
	term := c.raft.CurrentTerm()
	for _, member := range members {
		if p := c.transport.progress(NodeID(member.ID), term); p.holdsLog() && p.needs >= limit {
			wanted = min(wanted, p.needs)
		}
	}
	return wanted
}

// Snapshot flushes the local state and drops the log that it no longer needs.
// That also happens by itself.
func (g *Group) Snapshot(ctx context.Context) error {
	c := g.consensus.Load()
	if !c.users.enter() {
		return ErrClosed
	}
	defer c.users.leave()
	return c.truncate(ctx, true)
}
