package disk

import (
	"crypto/rand"
	"errors"
	"io"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const maxBallastBytes = 64 << 20

func (d *Disk) ballastPath() string { return d.config.FS.PathJoin(d.config.Dir, "BALLAST") }

// createBallast takes up space that dropBallast can give back when the disk is full.
func (d *Disk) createBallast(size int64) {
	d.ballastMu.Lock()
	defer d.ballastMu.Unlock()
	if d.hasBallast || d.closing.Err() != nil {
		return
	}
	file, err := d.config.FS.OpenReadWrite(d.ballastPath(), vfs.WriteCategoryUnspecified)
	if err != nil {
		return // The next check tries again.
	}
	d.hasBallast = true
	if err := errors.Join(occupy(file, size), file.Close()); err != nil {
		d.config.Logger.Warn("cannot reserve disk space", "error", err)
	}
}

// occupy makes a file take up size bytes. Preallocation does nothing on macOS and on
// some file systems, so there it writes bytes, random ones that no compression shrinks.
func occupy(file vfs.File, size int64) error {
	_ = file.Preallocate(0, size) // The file's blocks show whether it worked.
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Blocks*512 >= size {
		return nil
	}
	if _, err := io.CopyN(file, rand.Reader, size); err != nil {
		return err
	}
	return file.SyncData()
}

func (d *Disk) dropBallast() {
	d.ballastMu.Lock()
	defer d.ballastMu.Unlock()
	d.hasBallast = false
	_ = d.config.FS.Remove(d.ballastPath()) // It may be gone already.
}
