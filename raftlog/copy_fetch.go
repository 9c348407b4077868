package raftlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/hookwheel/hookwheel/raftlog/internal/disk"
	"github.com/hookwheel/hookwheel/raftlog/internal/wire"
)

const (
	// lastRoundIntervals is the size, in truncation intervals, of a round that is short enough to be the last.
	lastRoundIntervals = 8
	// busyPauseRatio is how long a copy pauses for the time that it has worked, while either node has live traffic.
	busyPauseRatio = 0.1
	shortestPause  = 2 * time.Millisecond
	// mostUnchecked is how many files may be synced and checked while the next one arrives.
	mostUnchecked = 2
	// urgentStall replaces copyStall while the group waits for the copy and the source seems to be gone.
	urgentStall   = 2 * time.Second
	partialPrefix = "partial-"
)

// errSourceUnfit means that waiting for this source is of no use.
var errSourceUnfit = errors.New("the source has no sound copy")

// fetcher is the receiver's end of one connection to a source.
type fetcher struct {
	*copier
	source NodeID
	conn   *wire.Conn
	// countedAt is up to when the time has been counted as active, and owed is the pause that is due.
	countedAt time.Time
	owed      time.Duration
	logging   rate.Sometimes
}

// copyFrom copies until a state is installed or is no longer needed.
func (c *copier) copyFrom(ctx context.Context, source *copySource) error {
	g := c.group
	if !g.config.Small {
		c.longRound.Store(true)
		release, err := c.awaitTurn(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	conn, err := g.host.network.Connect(ctx, source.Node, wire.Service{Name: serviceFiles, Group: uint32(g.config.ID)})
	if errors.Is(err, wire.ErrNotOffered) {
		return errors.Join(errSourceUnfit, err)
	} else if err != nil {
		return err
	}
	defer conn.Close()
	conn.ReuseBuffer(copyChunkBytes + 1)
	f := &fetcher{copier: c, source: source.Node, conn: conn, countedAt: time.Now(), logging: rate.Sometimes{Interval: copyLogInterval}}
	for previous := int64(math.MaxInt64); c.needed(); {
		// The other members must start keeping their logs before the snapshot is taken, in case this round is the
		// last.
		c.longRound.Store(false)
		listed, err := f.list(ctx, source)
		if err != nil {
			return err
		}
		missing, bytes, err := f.findMissing(listed, source.Node)
		if err != nil {
			return err
		}
		// A round that is not clearly shorter than the one before is also the last, or the copy would never end.
		last := bytes <= lastRoundIntervals*g.host.config.SnapshotBytes || bytes > previous/4*3
		c.longRound.Store(!last)
		if err := f.fetch(ctx, listed.Files, missing); err != nil || !c.needed() {
			return err
		}
		if previous = bytes; last && listed.Index >= c.latestOrder().firstIndex {
			return f.finish()
		}
	}
	return nil
}

// awaitTurn waits until no other replica on this host is being filled, or the group is waiting for this one.
func (c *copier) awaitTurn(ctx context.Context) (release func(), err error) {
	turn := c.group.host.receiving
	for !c.latestOrder().urgent && c.needed() {
		select {
		case turn <- struct{}{}:
			return func() { <-turn }, nil
		case <-time.After(orderInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return func() {}, nil
}

// ask sends the source one request. If the group can commit nothing without this replica and its
// leader has lost touch with the source too, ask does not wait long for a source that is silent.
func (f *fetcher) ask(ctx context.Context, numbers ...uint64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, copyStall)
	defer cancel()
	defer time.AfterFunc(urgentStall, func() {
		for ; ctx.Err() == nil; sleep(ctx, orderInterval) {
			if order := f.latestOrder(); order.urgent && !slices.Contains(order.sources, f.source) {
				cancel()
			}
		}
	}).Stop()
	answer, err := f.conn.Exchange(ctx, appendNumbers(nil, numbers...))
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("the source does not answer: %w", err)
	}
	return answer, err
}

// list has the source take a snapshot. It starts over if that is of another store than the files that have arrived.
func (f *fetcher) list(ctx context.Context, source *copySource) (listed snapshot, err error) {
	g := f.group
	answer, err := f.ask(ctx, filesList)
	if err != nil {
		return listed, err
	}
	if err := json.Unmarshal(answer, &listed); err != nil {
		return listed, err
	}
	if listed.Format > uint64(g.config.Format) {
		err := newerFormat(fmt.Sprintf("the state of group %d on node %s", g.config.ID, source.Node), listed.Format, uint64(g.config.Format))
		g.host.fail(err)
		return listed, err
	}
	if first := f.latestOrder().firstIndex; listed.Index < first {
		return listed, fmt.Errorf("the source is at entry %d, and the leader's log starts at %d", listed.Index, first)
	}
	if source.Store = listed.Store; *source != f.storedSource() {
		return listed, f.begin(*source)
	}
	return listed, nil
}

// findMissing removes the files that are of no use to a snapshot, and returns the places and size of those to fetch.
func (f *fetcher) findMissing(listed snapshot, source NodeID) (missing []int, bytes int64, err error) {
	s := f.group.stores
	names, err := s.host.disk.FS.List(s.path(copyDir))
	if err != nil {
		return nil, 0, err
	}
	useless := map[string]bool{}
	for _, name := range names {
		useless[name] = true
	}
	var total int64
	for place, file := range listed.Files {
		if filepath.Base(file.Name) != file.Name {
			return nil, 0, errMalformed
		}
		if total += file.Size; useless[file.Name] && disk.IsImmutable(file.Name) {
			delete(useless, file.Name)
		} else {
			missing, bytes = append(missing, place), bytes+file.Size
		}
	}
	for name := range useless {
		if err := s.host.disk.FS.Remove(s.path(copyDir, name)); err != nil {
			return nil, 0, err
		}
	}
	f.update(func() { f.progress = CopyProgress{Source: source, DoneBytes: total - bytes, TotalBytes: total} })
	if space := s.host.disk.Space(); space != nil && space.Free-bytes < space.Low {
		return nil, 0, fmt.Errorf("%w: it needs %d bytes more, and %d are free", errNoRoom, bytes+space.Low, space.Free)
	}
	return missing, bytes, nil
}

// fetch gets the files at some places in a snapshot, for as long as they are needed.
func (f *fetcher) fetch(ctx context.Context, files []snapshotFile, places []int) (err error) {
	s := f.group.stores
	keeping, failed := errgroup.WithContext(ctx)
	keeping.SetLimit(mostUnchecked)
	for _, place := range places {
		file := files[place]
		var out vfs.File
		if out, err = s.host.disk.FS.Create(s.path(copyDir, partialPrefix+file.Name), vfs.WriteCategoryUnspecified); err != nil {
			break
		}
		// Writing back as it goes keeps the final sync from delaying the log's.
		out = vfs.NewSyncingFile(out, vfs.SyncingFileOptions{BytesPerSync: copyChunkBytes})
		if err = f.download(ctx, out, place, file.Size); err != nil {
			err = errors.Join(err, out.Close())
			break
		}
		keeping.Go(func() error { return f.keep(ctx, out, place, file.Name) })
		if failed.Err() != nil || !f.needed() {
			break
		}
	}
	keepErr := keeping.Wait()
	if damaged, found := errors.AsType[*damagedFileError](keepErr); found && err == nil {
		// If the source's file is sound, the fault was on this side, and fetching it again may do.
		if _, sourceErr := f.ask(ctx, filesVerify, uint64(damaged.place)); sourceErr != nil {
			return errors.Join(errSourceUnfit, keepErr)
		}
	}
	return errors.Join(err, keepErr)
}

// damagedFileError says that a file failed its checksums on arrival. It does not wrap
// ErrDamaged, since no replica on this node is damaged.
type damagedFileError struct {
	place       int
	name, cause string
}

func (e *damagedFileError) Error() string { return e.name + " did not arrive whole: " + e.cause }

// keep closes a downloaded file, and gives it its name once it is durable and checked.
func (f *fetcher) keep(ctx context.Context, out vfs.File, place int, name string) error {
	s := f.group.stores
	partial := s.path(copyDir, partialPrefix+name)
	if err := errors.Join(out.Sync(), out.Close()); err != nil {
		return err
	}
	if disk.IsImmutable(name) {
		if err := s.host.disk.Verify(ctx, partial); errors.Is(err, ErrDamaged) {
			return &damagedFileError{place: place, name: name, cause: err.Error()}
		} else if err != nil {
			return err
		}
	}
	return s.host.disk.FS.Rename(partial, s.path(copyDir, name))
}

func (f *fetcher) download(ctx context.Context, out vfs.File, place int, size int64) error {
	g := f.group
	for offset := int64(0); offset < size; {
		if g.host.DiskLow() {
			return errNoRoom
		}
		answer, err := f.ask(ctx, filesRead, uint64(place), uint64(offset))
		if err != nil {
			return err
		}
		if len(answer) < 2 {
			return errMalformed
		}
		chunk, sourceBusy := answer[:len(answer)-1], answer[len(answer)-1] == 1
		if _, err := out.Write(chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
		f.pace(ctx, sourceBusy || g.host.busy())
		f.count(int64(len(chunk)))
	}
	return nil
}

// pace pauses a copy so that live traffic keeps its share of the disks, the network and the processors. The
// pause is in proportion to the time that the work took, so it grows when any of them is overloaded.
func (f *fetcher) pace(ctx context.Context, busy bool) {
	if !busy || f.latestOrder().urgent {
		return
	}
	if f.owed += time.Duration(busyPauseRatio * float64(time.Since(f.countedAt))); f.owed >= shortestPause {
		began := time.Now()
		sleep(ctx, min(f.owed, copyStall/4))
		f.owed = min(f.owed-time.Since(began), 0)
	}
}

func (f *fetcher) count(bytes int64) {
	g := f.group
	g.meter.receivedBytes.Add(uint64(bytes))
	f.update(func() {
		f.progress.DoneBytes, f.fetched, f.active = f.progress.DoneBytes+bytes, f.fetched+bytes, f.active+time.Since(f.countedAt)
	})
	f.countedAt = time.Now()
	f.logging.Do(func() {
		p, _ := g.Copy()
		g.logger.Info("copying a replica", "source", p.Source, "done_bytes", p.DoneBytes, "total_bytes", p.TotalBytes, "time_left", p.Left.Round(time.Second))
	})
}

// finish installs the files.
func (f *fetcher) finish() error {
	g := f.group
	f.conn.Close()
	if err := g.host.disk.SyncDir(g.stores.path(copyDir)); err != nil {
		return err
	}
	// The store is opened read-only, or it would make files with names that the source also uses.
	options := g.stores.pebbleOptions()
	options.ReadOnly = true
	db, err := g.host.disk.OpenPebble(g.stores.path(copyDir), options)
	if err != nil {
		return fmt.Errorf("%w: %s", errSourceUnfit, err.Error())
	}
	at, err := positionOf(db, false)
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := g.install(copyDir, at.index, at.term); err != nil {
		return err
	}
	return f.drop()
}
