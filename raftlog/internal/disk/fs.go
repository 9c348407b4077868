package disk

import (
	"bufio"
	"errors"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// retryingFS runs every operation that needs space through Disk.Persist.
type retryingFS struct {
	vfs.FS
	disk *Disk
}

func (r retryingFS) Unwrap() vfs.FS { return r.FS }

func (r retryingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := r.open(func() (vfs.File, error) { return r.FS.Create(name, category) })
	if err == nil && IsImmutable(name) {
		file = &tableFile{File: file, buffer: bufio.NewWriterSize(file, tableBufferBytes)}
	}
	return file, err
}

func (r retryingFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	return r.open(func() (vfs.File, error) { return r.FS.OpenReadWrite(name, category, options...) })
}

func (r retryingFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return r.open(func() (vfs.File, error) { return r.FS.ReuseForWrite(from, to, category) })
}

func (r retryingFS) Rename(from, to string) error {
	return r.disk.Persist(func() error { return r.FS.Rename(from, to) })
}

func (r retryingFS) MkdirAll(dir string, mode os.FileMode) error {
	return r.disk.Persist(func() error { return r.FS.MkdirAll(dir, mode) })
}

func (r retryingFS) open(open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	err := r.disk.Persist(func() (err error) {
		file, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return retryingFile{File: file, disk: r.disk}, nil
}

type retryingFile struct {
	vfs.File
	disk *Disk
}

func (r retryingFile) Write(data []byte) (written int, err error) {
	err = r.disk.Persist(func() error {
		n, err := r.File.Write(data[written:])
		written += n
		return err
	})
	return written, err
}

func (r retryingFile) Sync() error     { return r.slowOnFailure(r.File.Sync()) }
func (r retryingFile) SyncData() error { return r.slowOnFailure(r.File.SyncData()) }

func (r retryingFile) SyncTo(length int64) (bool, error) {
	full, err := r.File.SyncTo(length)
	return full, r.slowOnFailure(err)
}

// slowOnFailure paces Pebble, which repeats a failed flush without pause.
func (r retryingFile) slowOnFailure(err error) error {
	if err != nil {
		r.disk.failing.Add(1)
		time.Sleep(retryInterval)
		r.disk.failing.Add(-1)
	}
	return err
}

const tableBufferBytes = 128 << 10

// tableFile is a table or blob file being written, which Pebble reads only once
// it is closed. Pebble would make a system call for every block.
type tableFile struct {
	vfs.File
	buffer *bufio.Writer
}

func (t *tableFile) Write(data []byte) (int, error) { return t.buffer.Write(data) }

func (t *tableFile) Sync() error     { return errors.Join(t.buffer.Flush(), t.File.Sync()) }
func (t *tableFile) SyncData() error { return errors.Join(t.buffer.Flush(), t.File.SyncData()) }
func (t *tableFile) Close() error    { return errors.Join(t.buffer.Flush(), t.File.Close()) }

func (t *tableFile) SyncTo(length int64) (bool, error) {
	if err := t.buffer.Flush(); err != nil {
		return false, err
	}
	return t.File.SyncTo(length)
}
