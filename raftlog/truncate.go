package raftlog

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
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
	// settleDelay is how soon a log is truncated that has stopped growing quickly.
	settleDelay = time.Minute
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

// worthSettling is the least that justifies a flush which Pebble has no need of.
func (t *truncation) worthSettling() int64 { return t.interval / 32 }

func (t *truncation) count(bytes int) {
	const entryOverhead = 128
	size := int64(bytes + entryOverhead)
	total := t.applied.Add(size)
	if total >= t.interval || total >= t.worthSettling() && total-size < t.worthSettling() {
		nudge(t.wake)
	}
}

func (c *consensus) truncateAsNeeded() {
	t := &c.truncation
	var settle <-chan time.Time
	for {
		var err error
		select {
		case <-t.wake:
			if settle = time.After(settleDelay); t.applied.Load() >= t.interval {
				err = c.truncate(c.ctx, false)
			}
		case <-settle:
			err = c.truncate(c.ctx, true)
		case <-c.ctx.Done():
			return
		}
		if err != nil && c.ctx.Err() == nil {
			c.group.logger.Error("cannot truncate the log", "error", err)
		}
	}
}

// truncate drops log entries that the flushed state has made needless. Under
// load it relies on the flushes that Pebble makes anyway, and leaves the log
// files to write over. A thorough one flushes, and gives that space back.
func (c *consensus) truncate(ctx context.Context, thorough bool) error {
	t := &c.truncation
	t.mu.Lock()
	defer t.mu.Unlock()
	t.applied.Store(0)
	flushed, err := positionOf(c.db, true)
	if err != nil {
		return err
	}
	applied := c.group.applied.get()
	if flushed.index < applied && (thorough || c.log.BytesBetween(flushed.index, applied) >= t.interval) {
		if err := flush(ctx, c.db); err != nil {
			return err
		}
		if flushed, err = positionOf(c.db, true); err != nil {
			return err
		}
	}
	if c.ctx.Err() != nil {
		return ErrClosed
	}
	if err = c.log.DropBefore(min(flushed.index, c.firstWanted())); err == nil && thorough && !c.group.config.Small {
		err = c.group.host.logs.Shrink()
	}
	if errors.Is(err, ErrDamaged) {
		c.group.host.fail(err)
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
