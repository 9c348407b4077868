package disk

import (
	"bufio"
	"errors"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// patientFS runs every operation that needs space through Disk.Persist.
type patientFS struct {
	vfs.FS
	disk *Disk
}

func (p patientFS) Unwrap() vfs.FS { return p.FS }

func (p patientFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := p.open(func() (vfs.File, error) { return p.FS.Create(name, category) })
	if err == nil && IsImmutable(name) {
		file = &tableFile{File: file, buffer: bufio.NewWriterSize(file, tableBufferBytes)}
	}
	return file, err
}

func (p patientFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	return p.open(func() (vfs.File, error) { return p.FS.OpenReadWrite(name, category, options...) })
}

func (p patientFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return p.open(func() (vfs.File, error) { return p.FS.ReuseForWrite(from, to, category) })
}

func (p patientFS) Rename(from, to string) error {
	return p.disk.Persist(func() error { return p.FS.Rename(from, to) })
}

func (p patientFS) MkdirAll(dir string, mode os.FileMode) error {
	return p.disk.Persist(func() error { return p.FS.MkdirAll(dir, mode) })
}

func (p patientFS) open(open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	err := p.disk.Persist(func() (err error) {
		file, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return patientFile{File: file, disk: p.disk}, nil
}

type patientFile struct {
	vfs.File
	disk *Disk
}

func (p patientFile) Write(data []byte) (written int, err error) {
	err = p.disk.Persist(func() error {
		n, err := p.File.Write(data[written:])
		written += n
		return err
	})
	return written, err
}

func (p patientFile) Sync() error     { return p.slowOnFailure(p.File.Sync()) }
func (p patientFile) SyncData() error { return p.slowOnFailure(p.File.SyncData()) }

func (p patientFile) SyncTo(length int64) (bool, error) {
	full, err := p.File.SyncTo(length)
	return full, p.slowOnFailure(err)
}

// slowOnFailure paces Pebble, which repeats a failed flush without pause.
func (p patientFile) slowOnFailure(err error) error {
	if err != nil {
		p.disk.failing.Add(1)
		time.Sleep(retryInterval)
		p.disk.failing.Add(-1)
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
