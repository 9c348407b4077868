// Package disk is a node's data directory: it watches free space, waits out
// failed writes, opens Pebble stores, and reports damage.
package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	spaceCheckInterval = 250 * time.Millisecond
	retryInterval      = 100 * time.Millisecond
)

// ErrDamaged is wrapped by every report of a damaged file.
var ErrDamaged = errors.New("damaged data")

// DamageError is damage to a file or directory. It wraps ErrDamaged.
type DamageError struct {
	Path  string
	Cause error
}

func (e *DamageError) Error() string { return fmt.Sprintf("%v in %s: %v", ErrDamaged, e.Path, e.Cause) }

func (e *DamageError) Unwrap() []error { return []error{ErrDamaged, e.Cause} }

// Damaged describes damage to the file or directory at path, unless cause already does.
func Damaged(path string, cause error) error {
	if errors.Is(cause, ErrDamaged) {
		return cause
	}
	return &DamageError{Path: path, Cause: cause}
}

// Config describes a Disk.
type Config struct {
	FS  vfs.FS
	Dir string
	// MinFreeBytes is the free space under which the disk is low. Zero means
	// a twentieth of the disk, within 64 MiB and 1 GiB.
	MinFreeBytes uint64
	Logger       *slog.Logger
	// Fail is told why the node cannot go on.
	Fail func(error)
}

// Disk handles the failures of a disk.
//
// A write that fails has changed nothing, so it is repeated until it works; the
// store above sees only a slow disk, and meanwhile Low is true. The first
// failure also deletes a ballast file, which leaves room to finish the work under
// way and to delete data.
//
// A failed sync is different. The kernel may have dropped the pages and will
// call the next sync a success, so the error goes to the store, which either
// writes a whole new file or calls Halt.
type Disk struct {
	// FS repeats failed writes.
	FS vfs.FS

	config  Config
	closing context.Context
	opened  time.Time

	nextCheck atomic.Int64 // time since opened
	short     atomic.Bool
	space     atomic.Pointer[Space]
	failing   atomic.Int32 // writes that are being repeated

	ballastMu  sync.Mutex
	hasBallast bool
}

// New returns the disk that holds config.Dir. Once closing ends, a failed write
// is no longer waited out.
func New(closing context.Context, config Config) *Disk {
	d := &Disk{config: config, closing: closing, opened: time.Now()}
	d.FS = retryingFS{FS: config.FS, disk: d}
	return d
}

// Low reports whether space is short or writes are failing. It asks the file
// system only a few times a second, and only when called.
func (d *Disk) Low() bool {
	now := int64(time.Since(d.opened))
	if next := d.nextCheck.Load(); now >= next && d.nextCheck.CompareAndSwap(next, now+int64(spaceCheckInterval)) {
		d.checkSpace()
	}
	return d.short.Load() || d.Failing()
}

// Space is a disk's size, its free space, and the free space under which it is low, in bytes.
type Space struct{ Total, Free, Low int64 }

// Space returns the figures that Low goes by, or nil if the file system has none.
func (d *Disk) Space() *Space {
	d.Low()
	return d.space.Load()
}

// Failing reports whether a write has failed and has yet to succeed.
func (d *Disk) Failing() bool { return d.failing.Load() > 0 }

func (d *Disk) checkSpace() {
	usage, err := d.config.FS.GetDiskUsage(d.config.Dir)
	if err != nil {
		return // Some file systems cannot tell; a failed write still will.
	}
	threshold := d.config.MinFreeBytes
	if threshold == 0 {
		threshold = min(max(usage.TotalBytes/20, 64<<20), 1<<30)
	}
	d.space.Store(&Space{Total: int64(usage.TotalBytes), Free: int64(usage.AvailBytes), Low: int64(threshold)})
	short := usage.AvailBytes < threshold
	if was := d.short.Swap(short); short && !was {
		d.config.Logger.Error("disk space is low", "dir", d.config.Dir, "free_bytes", usage.AvailBytes, "needed_bytes", threshold)
	} else if was && !short {
		d.config.Logger.Info("disk space is back", "dir", d.config.Dir, "free_bytes", usage.AvailBytes)
	}
	if size := min(threshold/2, maxBallastBytes); usage.AvailBytes >= threshold+size && !d.Failing() {
		d.createBallast(int64(size))
	}
}

// Persist repeats write until it succeeds, or fails in a way that waiting cannot fix.
func (d *Disk) Persist(write func() error) error {
	err := write()
	if !isTemporary(err) {
		return err
	}
	if d.failing.Add(1) == 1 {
		d.config.Logger.Error("cannot write to disk; trying until it works", "dir", d.config.Dir, "error", err)
	}
	defer d.failing.Add(-1)
	d.dropBallast()
	for err = write(); isTemporary(err); err = write() {
		select {
		case <-time.After(retryInterval):
		case <-d.closing.Done():
			d.Halt(fmt.Errorf("stopped while unable to write to %s: %w", d.config.Dir, err))
		}
	}
	if err == nil {
		d.config.Logger.Info("the disk takes writes again", "dir", d.config.Dir)
	}
	return err
}

func isTemporary(err error) bool {
	if err == nil {
		return false
	}
	for _, lasting := range []error{fs.ErrPermission, fs.ErrNotExist, fs.ErrExist, fs.ErrClosed, syscall.EROFS, syscall.ENOTDIR, errors.ErrUnsupported} {
		if errors.Is(err, lasting) {
			return false
		}
	}
	return true
}

// Halt stops the node and never returns. It is for callbacks of Pebble and Raft
// from which any return would be taken for success, or would cause a panic.
func (d *Disk) Halt(err error) {
	d.config.Fail(err)
	select {}
}

// SyncDir makes the creations, renames and removals in dir durable.
func (d *Disk) SyncDir(dir string) error {
	file, err := d.FS.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// MakeDir durably creates dir and any missing parents, for the owner alone.
func (d *Disk) MakeDir(dir string) error {
	parent := d.FS.PathDir(dir)
	if parent == dir || d.Exists(dir) {
		return nil
	}
	if err := d.MakeDir(parent); err != nil {
		return err
	}
	if err := d.FS.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return d.SyncDir(parent)
}

// Rename durably renames a file or directory within its directory.
func (d *Disk) Rename(from, to string) error {
	if err := d.FS.Rename(from, to); err != nil {
		return err
	}
	return d.SyncDir(d.FS.PathDir(to))
}

// Exists reports whether there is, or may be, something at path.
func (d *Disk) Exists(path string) bool {
	_, err := d.FS.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// WriteFile durably replaces a small file.
func (d *Disk) WriteFile(path string, data []byte) error {
	file, err := d.FS.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(slices.Clone(data)) // A vfs.File may change what it is given.
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return d.Rename(path+".new", path)
}

// ReadFile reads a small file.
func (d *Disk) ReadFile(path string) ([]byte, error) {
	const mostBytes = 4096
	file, err := d.FS.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, mostBytes))
}
