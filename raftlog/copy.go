package raftlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A replica that needs entries which its leader's log has dropped is filled by copying another replica's
// files. Two replicas never have the same files, so it stays with one source, whichever node leads. Tables and
// blob files never change, so a file that has arrived stays usable after a broken connection, a restart of
// either side and each new snapshot.
//
// It copies in rounds, each of the files that are new since the round before. During a long round no member
// keeps log entries for it. Once a round is short it installs that snapshot, and gets the rest from the
// leader's log.
const (
	defaultMinSourceWait = time.Minute
	copyRetryPause       = 250 * time.Millisecond
	copyLogInterval      = 10 * time.Second
	// outOfRoomPause keeps a copy that does not fit from filling the disk again as soon as it has been dropped.
	outOfRoomPause = time.Minute
	// copySourceFile says whose files are in copyDir.
	copySourceFile = "copy.json"
)

var errNoRoom = errors.New("the disk has no room for a copy")

// CopyProgress is how far the filling of a replica has come.
type CopyProgress struct {
	// Source is empty while the copy waits for its turn.
	Source                NodeID
	DoneBytes, TotalBytes int64
	// Left is the time that the rest will take at the speed so far, or 0 if that is not known.
	Left time.Duration
}

// copySource is the store that is being copied.
type copySource struct {
	Node  NodeID
	Store string
}

// copier fills one replica.
type copier struct {
	group *Group
	// longRound is set while the replica has no use for the log.
	longRound atomic.Bool

	mu       sync.Mutex
	order    copyOrder // This is the leader's latest.
	running  bool
	progress CopyProgress
	// fetched is how many bytes have arrived in this process, and active how long that took.
	fetched int64
	active  time.Duration
	// appliedAtScrub is for dropIfUnused alone.
	appliedAtScrub uint64
}

// Copy returns the progress of the replica's filling, if that is under way.
func (g *Group) Copy() (progress CopyProgress, underWay bool) {
	c := &g.copier
	c.mu.Lock()
	defer c.mu.Unlock()
	if progress = c.progress; c.fetched > 0 {
		progress.Left = time.Duration(float64(c.active) * float64(progress.TotalBytes-progress.DoneBytes) / float64(c.fetched))
	}
	return progress, c.running
}

func (c *copier) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *copier) latestOrder() (order copyOrder) {
	c.update(func() { order = c.order })
	return order
}

// start begins to fill the replica, unless that is under way.
func (c *copier) start(order copyOrder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.order = order
	select {
	case c.group.receiving <- struct{}{}:
	default:
		return
	}
	c.running, c.progress, c.fetched, c.active = true, CopyProgress{}, 0, 0
	go func() {
		c.run(c.group.ctx)
		c.update(func() { c.running = false })
		<-c.group.receiving
	}()
}

// needed reports whether the replica is still behind its leader's log. Another leader's may reach further back.
func (c *copier) needed() bool { return c.group.applied.Get() < c.latestOrder().firstIndex }

func (c *copier) run(ctx context.Context) {
	g := c.group
	defer c.longRound.Store(false)
	source := c.storedSource()
	var failingSince time.Time
	warning := rate.Sometimes{Interval: copyLogInterval}
	for ctx.Err() == nil && c.needed() {
		if source.Node == "" {
			source.Node = c.latestOrder().sources[0]
		}
		before, _ := g.Copy()
		err := c.copyFrom(ctx, &source)
		if err == nil || ctx.Err() != nil {
			return
		}
		// The leader has stopped ordering this copy, so give up and keep the files. A leader that sends keys instead
		// cannot start while the copy runs.
		if time.Since(c.latestOrder().receivedAt) > orderLife && !errors.Is(err, errNoRoom) {
			return
		}
		progress, _ := g.Copy()
		if failingSince.IsZero() || progress.DoneBytes > before.DoneBytes {
			failingSince = time.Now()
		}
		warning.Do(func() {
			g.logger.Warn("a copy was interrupted; it will go on", "source", source.Node, "error", err.Error())
		})
		pause := copyRetryPause
		switch {
		case errors.Is(err, errNoRoom):
			c.longRound.Store(true)
			pause, source = outOfRoomPause, copySource{}
			if err := c.drop(); err != nil {
				g.logger.Error("cannot remove a copy that does not fit", "error", err)
			}
		case source.Store == "" || errors.Is(err, errSourceUnfit) || time.Since(failingSince) > c.sourceWait():
			source, failingSince = copySource{Node: c.sourceAfter(source.Node)}, time.Time{}
		}
		sleep(ctx, pause)
	}
}

// sourceWait returns how long to wait for a source that has failed, which is about as long as starting over
// would take.
func (c *copier) sourceWait() time.Duration {
	const usualBytesPerSecond = 100 << 20
	c.mu.Lock()
	defer c.mu.Unlock()
	cost := max(c.active, time.Duration(c.progress.DoneBytes/usualBytesPerSecond)*time.Second)
	if c.order.urgent {
		return cost
	}
	return max(cost, c.group.host.config.MinSourceWait)
}

func (c *copier) sourceAfter(failed NodeID) NodeID {
	sources := c.latestOrder().sources
	return sources[(slices.Index(sources, failed)+1)%len(sources)]
}

// storedSource returns the source of the files that an earlier run left, or none.
func (c *copier) storedSource() (source copySource) {
	s := c.group.stores
	data, err := s.host.disk.ReadFile(s.path(copySourceFile))
	if err != nil || !s.host.disk.Exists(s.path(copyDir)) || json.Unmarshal(data, &source) != nil {
		return copySource{}
	}
	return source
}

// begin empties the copy's directory for the files of another store.
func (c *copier) begin(source copySource) error {
	g := c.group
	data, err := json.Marshal(source)
	if err != nil {
		return err
	}
	if err := c.drop(); err != nil {
		return err
	}
	if err := g.host.disk.WriteFile(g.stores.path(copySourceFile), data); err != nil {
		return err
	}
	g.meter.copies.Add(1)
	return g.host.disk.MakeDir(g.stores.path(copyDir))
}

func (c *copier) drop() error {
	s := c.group.stores
	if !s.host.disk.Exists(s.path(copyDir)) {
		return nil
	}
	if err := errors.Join(s.host.disk.FS.RemoveAll(s.path(copyDir)), s.host.disk.SyncDir(s.path())); err != nil {
		return fmt.Errorf("removing a copy: %w", err)
	}
	return nil
}

// dropIfUnused removes the files of an unfinished copy once the replica follows a log again.
func (c *copier) dropIfUnused() error {
	g := c.group
	applied, before := g.applied.Get(), c.appliedAtScrub
	if c.appliedAtScrub = applied; before == 0 || applied == before {
		return nil
	}
	select {
	case g.receiving <- struct{}{}:
		defer func() { <-g.receiving }()
		return c.drop()
	default:
		return nil
	}
}
